import { useEffect, useRef, useState } from "preact/hooks";
import { Alert, Await, Badge, Tabs, Value } from "../../components/basics";
import { DryRun } from "../../components/DryRun";
import { Flow, StepIcon } from "../../components/Flow";
import { Manage } from "../../demos/Demo";
import { api, url } from "../../lib/api";
import { useAction, useGet } from "../../lib/hooks";
import { asList, getAt, same, text, type Doc, type Path } from "../../lib/json";
import { stepStatuses, useRun } from "../../lib/runs";
import { allSteps } from "../../lib/steps";

const VIEWS = ["Flow", "Test", "JSON"] as const;

interface Props {
  id: string;
  /** Changes whenever the model has changed anything. */
  revision: number;
  sample?: Doc;
  /** The model is not at work, and the visitor may make changes. */
  canChange: boolean;
}

export function Draft({ id, revision, sample, canChange }: Props) {
  const path = url`/pipelines/${id}`;
  const stored = useGet<Doc>(path, 5000);
  const [view, setView] = useState<(typeof VIEWS)[number]>("Flow");
  const [selected, setSelected] = useState<Path>();
  const [test, setTest] = useState<{ iid: string; request: Doc }>();
  const testRun = useRun(test?.iid);
  const action = useAction();
  const body = useRef<HTMLDivElement>(null);
  const pipeline = stored.problem?.status === 404 ? undefined : stored.data;
  useEffect(stored.reload, [revision]);
  useEffect(() => {
    setView("Flow");
    setSelected(undefined);
    setTest(undefined);
  }, [revision]);
  useEffect(() => {
    body.current?.querySelector(".timeline")?.scrollIntoView({ block: "nearest" });
  }, [testRun.data?.iid, testRun.data?.status]);
  // The version goes along, so what is activated is what the user sees.
  const toggle = () =>
    api.put(path, { ...pipeline, active: !pipeline?.active }).finally(stored.reload);
  const flow = (pipeline: Doc) => (
    <>
      <Flow
        pipeline={pipeline}
        selected={selected}
        statuses={stepStatuses(testRun.data)}
        onSelect={(path) => setSelected(same(path, selected) ? undefined : path)}
      />
      <div class="review stack">
        {selected ? (
          <Value
            title={selected.length ? "The selected step" : "The trigger"}
            value={getAt(pipeline, selected.length ? selected : ["trigger"])}
          />
        ) : (
          <Reach key={revision} pipeline={pipeline} />
        )}
      </div>
    </>
  );
  return (
    <>
      <div class="panel-head">
        <h2>{id}</h2>
        {pipeline && <Badge status={pipeline.active ? "active" : "draft"} />}
        <div class="actions">
          <Manage at={path}>Edit</Manage>
          <Tabs tabs={VIEWS} current={view} onPick={setView} />
          <button
            class={pipeline?.active ? "" : "primary"}
            disabled={!pipeline || !canChange || action.busy}
            onClick={() => action.run(toggle)}
          >
            {pipeline?.active ? "Deactivate" : "Activate"}
          </button>
        </div>
      </div>
      <div class="draft" data-view={view} ref={body}>
        <Alert problem={action.problem} />
        <Await loaded={{ ...stored, data: pipeline }}>
          {(pipeline) =>
            view === "Flow" ? (
              flow(pipeline)
            ) : view === "JSON" ? (
              <Value value={pipeline} />
            ) : (
              <DryRun
                pipelineId={id}
                example={test?.request ?? { event: sample ?? {} }}
                run={test && testRun}
                onStart={(iid, request) => setTest({ iid, request })}
              />
            )
          }
        </Await>
      </div>
    </>
  );
}

/** A model chose what the tools can reach, so the user sees that before activating them. */
function Reach({ pipeline }: { pipeline: Doc }) {
  const named = allSteps(pipeline).flatMap(({ step }) =>
    [step.tool ?? [], asList(step.tools)].flat(),
  );
  const references = [...new Set(named.map(text))];
  return (
    <>
      <h4>{references.length ? "What its tools can reach" : "It uses no tools"}</h4>
      {references.map((reference) => (
        <Scope key={reference} reference={reference} />
      ))}
    </>
  );
}

function Scope({ reference }: { reference: string }) {
  const [type = "", id = ""] = reference.split(/@(.*)/);
  const path = url`/tools/${type}/${id}`;
  const tool = useGet<Doc>(path).data ?? {};
  const scope = [tool.method, tool.url, tool.tool, tool.resource, tool.query, tool.stream];
  const prefix = tool.topic_prefix !== undefined && `Topics ${text(tool.topic_prefix)}…`;
  return (
    <div class="scope">
      <StepIcon type={type} />
      <span>
        <Manage at={path}>{id}</Manage> <span class="muted">{type}</span>
        <small>{prefix || scope.filter(Boolean).map(text).join(" · ")}</small>
      </span>
    </div>
  );
}
