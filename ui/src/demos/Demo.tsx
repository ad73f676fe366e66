/** What the two demo pages have around them. */

import "../styles/index.css";
import "./demos.css";
import type { ComponentChildren } from "preact";
import { useEffect } from "preact/hooks";
import { Alert, Await } from "../components/basics";
import { Icon } from "../components/Icon";
import { ROOT, url } from "../lib/api";
import { useGet } from "../lib/hooks";
import type { Doc } from "../lib/json";
import { followDashboardTheme } from "../lib/theme";

followDashboardTheme();

export interface Visitor {
  name: string;
  is_administrator: boolean;
}

interface Props {
  title: string;
  tagline: string;
  icon: string;
  pipelineId: string;
  /** The file under `script/` that sets the demo up. */
  script: string;
  children: (pipeline: Doc, visitor: Visitor) => ComponentChildren;
}

/** A link to a place on the management page. */
export const Manage = ({ at, children }: { at: string; children: ComponentChildren }) => (
  <a href={`${ROOT}/ui#${at}`} target="_blank">
    {children}
  </a>
);

export function Demo(props: Props) {
  const path = url`/pipelines/${props.pipelineId}`;
  const pipeline = useGet<Doc>(path, 5000);
  const visitor = useGet<Visitor>("/whoami");
  const isMissing = pipeline.problem?.status === 404;
  useEffect(() => {
    const timer = isMissing ? setInterval(pipeline.reload, 2000) : undefined;
    return () => clearInterval(timer);
  }, [isMissing]);
  return (
    <div class="demo">
      <header class="masthead">
        <Icon name={props.icon} />
        <div>
          <h1>{props.title}</h1>
          <p class="muted">{props.tagline}</p>
        </div>
        <a class="button" href={`${ROOT}/ui`}>
          Back to MQTT Agent
        </a>
      </header>
      {isMissing ? (
        <SetUp {...props} />
      ) : (
        <Await loaded={pipeline}>
          {(pipeline) => (
            <>
              {!pipeline.active && (
                <p class="alert" role="alert">
                  The pipeline <Manage at={path}>{props.pipelineId}</Manage> is a draft. Activate it
                  to use this demo.
                </p>
              )}
              <Alert problem={visitor.problem} />
              {visitor.data && props.children(pipeline, visitor.data)}
            </>
          )}
        </Await>
      )}
    </div>
  );
}

function SetUp({ script }: Props) {
  const commands = [
    "export OPENAI_API_KEY='sk-…'",
    "export EMQX_API_CREDS='key:secret'",
    `export EMQX_BASE_URL='${location.origin}${ROOT}'`,
    "export PGHOST=pgsql PGDATABASE=mqtt PGUSER=root PGPASSWORD=public",
    `python3 script/${script}`,
  ];
  return (
    <main class="card set-up stack">
      <h2>This demo is not set up yet</h2>
      <p>One script sets it up. It needs:</p>
      <ul>
        <li>
          <Icon name="llm_loop" />
          <span>
            <b>A key of an OpenAI-compatible API.</b> For a server other than OpenAI's, also set{" "}
            <code>OPENAI_BASE_URL</code> and <code>OPENAI_MODEL</code>.
          </span>
        </li>
        <li>
          <Icon name="kv" />
          <span>
            <b>An API key of this broker.</b> Make one in EMQX's dashboard. The standalone binary
            says where its own is.
          </span>
        </li>
        <li>
          <Icon name="connections" />
          <span>
            <b>A PostgreSQL database</b> that the broker can reach. It gets one table.
          </span>
        </li>
      </ul>
      <p>In the plugin's source folder, with your own values:</p>
      <pre>{commands.join("\n")}</pre>
      <p class="muted">This page goes on by itself when the script has finished.</p>
    </main>
  );
}
