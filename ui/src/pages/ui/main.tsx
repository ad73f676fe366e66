import "../../styles/index.css";
import "./ui.css";
import { render } from "preact";
import { useEffect, useErrorBoundary } from "preact/hooks";
import { Alert, Await, Empty } from "../../components/basics";
import { Icon } from "../../components/Icon";
import { ROOT, toProblem } from "../../lib/api";
import { label } from "../../lib/format";
import { useGet, type Loaded } from "../../lib/hooks";
import { usePlace } from "../../lib/router";
import { followDashboardTheme } from "../../lib/theme";
import type { Approval, Page, Schemas } from "../../lib/types";
import { DefinitionPage } from "./definitions/Editor";
import { KINDS } from "./definitions/kinds";
import { Definitions } from "./definitions/List";
import { Overview } from "./overview/Overview";
import { PipelinePage } from "./pipelines/Editor";
import { Pipelines } from "./pipelines/List";
import { Providers } from "./Providers";
import { Approvals } from "./runs/Approvals";
import { Runs } from "./runs/List";
import { RunPage } from "./runs/RunPage";
import { SessionPage, Sessions } from "./Sessions";
import { Usage } from "./Usage";

const MENU = [
  ["overview", "runs", "approvals"],
  ["pipelines", "tools", "connections", "agents", "providers"],
  ["sessions", "usage"],
];

type Place = ReturnType<typeof usePlace>;

function App() {
  const place = usePlace();
  const schemas = useGet<Schemas>("/schemas");
  const approvals = useGet<Page<Approval>>("/approvals", 5000);
  const [first, second] = place.segments;
  const section = (first === "new" ? second : first) || "overview";
  const waiting = approvals.data?.data.length;
  useEffect(() => {
    document.title = `${label(section)} · MQTT Agent`;
    scrollTo(0, 0);
  }, [place.path]);
  return (
    <div class="app">
      <nav>
        <p class="brand">
          <Icon name="llm_loop" /> MQTT Agent
        </p>
        {MENU.map((group, at) => (
          <div key={at}>
            {group.map((name) => (
              <a key={name} href={`#/${name}`} aria-current={name === section ? "page" : undefined}>
                <Icon name={name} /> {label(name)}
                {name === "approvals" && !!waiting && (
                  <span class="tally">
                    {waiting}
                    {approvals.data?.cursor && "+"}
                  </span>
                )}
              </a>
            ))}
          </div>
        ))}
        <div>
          <a href={`${ROOT}/builder/ui`} title="Demo: Pipeline Builder">
            <Icon name="llm_loop" /> Builder demo
          </a>
          <a href={`${ROOT}/apple-box/ui`} title="Demo: Apple Box Conveyor">
            <Icon name="apple" /> Apple Box demo
          </a>
        </div>
      </nav>
      <main class="stack">
        <Content key={place.path} {...{ place, section, schemas }} onDecided={approvals.reload} />
      </main>
    </div>
  );
}

function Content({
  place,
  section,
  schemas,
  onDecided,
}: {
  place: Place;
  section: string;
  schemas: Loaded<Schemas>;
  onDecided: () => void;
}) {
  const [crash] = useErrorBoundary() as [unknown, unknown];
  if (crash) return <Alert problem={`This page cannot be shown: ${toProblem(crash).message}`} />;
  const isNew = place.segments[0] === "new";
  const key = isNew ? [] : place.segments.slice(1).filter(Boolean);
  const [id] = key;
  const kind = KINDS.find((kind) => kind.folder === section);
  if (kind)
    return isNew || id ? (
      <Await loaded={schemas}>
        {(schemas) => <DefinitionPage {...{ kind, schemas }} name={key} />}
      </Await>
    ) : (
      <Definitions kind={kind} />
    );
  switch (section) {
    case "overview":
      return <Overview />;
    case "pipelines":
      return isNew || id ? (
        <Await loaded={schemas}>{(schemas) => <PipelinePage {...{ id, schemas }} />}</Await>
      ) : (
        <Pipelines />
      );
    case "runs":
      return id ? (
        <RunPage iid={id} onDecided={onDecided} />
      ) : (
        <Runs parameters={place.parameters} />
      );
    case "approvals":
      return <Approvals onDecided={onDecided} />;
    case "providers":
      return <Providers />;
    case "sessions":
      return id ? <SessionPage sid={id} /> : <Sessions />;
    case "usage":
      return <Usage />;
    default:
      return (
        <Empty icon="close" title="There is no such page">
          <a href="#/">Go to the overview</a>
        </Empty>
      );
  }
}

followDashboardTheme();
render(<App />, document.body);
