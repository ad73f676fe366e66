import { useState } from "preact/hooks";
import { Alert, Await, Badge, Header, Tabs } from "../../../components/basics";
import { DryRun } from "../../../components/DryRun";
import { Flow } from "../../../components/Flow";
import { Form, isTypedInputValid } from "../../../components/form/Form";
import { JsonInput } from "../../../components/form/JsonInput";
import { api, createPipeline, toProblem, url } from "../../../lib/api";
import { useAction, useGet } from "../../../lib/hooks";
import { asDoc, isWithin, same, text, type Doc } from "../../../lib/json";
import { go, useUnsaved } from "../../../lib/router";
import { stepStatuses, useRun } from "../../../lib/runs";
import { allSteps, contextPaths } from "../../../lib/steps";
import type { Page, RunSummary, Schemas } from "../../../lib/types";
import { useChoices } from "../choices";
import { Inspector, type Focus } from "./Inspector";
import { TEMPLATES } from "./templates";
import { Versions } from "./Versions";

const NEW: Doc = { active: false, trigger: {}, steps: [] };

type View = "Flow" | "JSON" | "Versions";

/** Without an `id`, the page creates a pipeline. */
export function PipelinePage({ id, schemas }: { id?: string; schemas: Schemas }) {
  const stored = useGet<Doc>(id ? url`/pipelines/${id}` : null);
  if (!id) return <Editor opened={NEW} schemas={schemas} />;
  return <Await loaded={stored}>{(opened) => <Editor {...{ id, opened, schemas }} />}</Await>;
}

function Editor({ id = "", opened, schemas }: { id?: string; opened: Doc; schemas: Schemas }) {
  const [saved, setSaved] = useState(opened);
  const [draft, setDraft] = useState(opened);
  const [view, setView] = useState<View>("Flow");
  const [focus, setFocus] = useState<Focus | "test">({ path: [] });
  const [test, setTest] = useState<{ iid: string; request: Doc }>();
  const testRun = useRun(test?.iid);
  const latest = useRun(
    useGet<Page<RunSummary>>(id ? url`/runs?limit=1&pipeline_id=${id}` : null).data?.data[0]?.iid,
  ).data;
  const choices = useChoices();
  const action = useAction();
  const isUnsaved = !same(draft, saved);
  useUnsaved(isUnsaved);
  const path = url`/pipelines/${id}`;
  const event =
    latest?.event ?? TEMPLATES.find((template) => id.startsWith(template.id))?.event ?? {};
  const topic = latest?.version === saved.version ? latest?.topic || undefined : undefined;

  const adopt = (stored: Doc) => {
    setSaved(stored);
    setDraft(stored);
  };
  const save = async (pipeline: Doc) => {
    try {
      if (id) return adopt(await api.put<Doc>(path, pipeline));
      await createPipeline(pipeline);
      go(url`/pipelines/${text(pipeline.pipeline_id)}`);
    } catch (error) {
      const { field } = toProblem(error);
      if (field)
        setFocus({
          path: allSteps(pipeline).findLast((it) => isWithin(field, it.path))?.path ?? [],
        });
      throw error;
    }
  };
  const remove = async () => {
    if (!confirm(`Delete the pipeline ${id} and its versions?`)) return;
    await api.delete(path);
    go("/pipelines");
  };
  const show = (view: View, next = focus) => {
    if (!isTypedInputValid()) return;
    setView(view);
    setFocus(next);
  };
  const submit = (pipeline: Doc) => isTypedInputValid() && action.run(() => save(pipeline));
  const form = {
    problem: action.problem,
    choices: { ...choices, tool: choices.tools },
    paths: contextPaths(draft, testRun.data?.context ?? latest?.context ?? { event }),
    onSubmit: () => submit(draft),
  };
  const blocked = {
    disabled: isUnsaved || action.busy,
    title: isUnsaved ? "Save your changes first" : undefined,
  };

  return (
    <>
      <Header
        title={id || "New pipeline"}
        parent={["Pipelines", "#/pipelines"]}
        badges={<Badge status={saved.active ? "active" : "draft"} />}
      >
        <span role="status" class="muted">
          {id && (isUnsaved ? "Unsaved changes" : saved !== opened && "Saved")}
        </span>
        {id && (
          <>
            {!saved.active && (
              <button class="danger" onClick={() => action.run(remove)}>
                Delete
              </button>
            )}
            <a class="button" href={url`#/runs?pipeline_id=${id}`}>
              Runs
            </a>
            <button {...blocked} onClick={() => show("Flow", "test")}>
              Test
            </button>
            <button {...blocked} onClick={() => submit({ ...saved, active: !saved.active })}>
              {saved.active ? "Deactivate" : "Activate"}
            </button>
          </>
        )}
        <button class="primary" disabled={action.busy} onClick={form.onSubmit}>
          {id ? "Save" : "Create"}
        </button>
      </Header>
      <Alert problem={action.problem} />
      <Tabs<View>
        tabs={id ? ["Flow", "JSON", "Versions"] : ["Flow", "JSON"]}
        current={view}
        onPick={show}
      />
      {view === "Flow" && (
        <div class="columns">
          <Flow
            pipeline={draft}
            selected={focus === "test" || focus.isNew ? undefined : focus.path}
            statuses={focus === "test" ? stepStatuses(testRun.data) : undefined}
            onSelect={(path) => show(view, { path })}
            onInsert={(path) => show(view, { path, isNew: true })}
          />
          {focus === "test" ? (
            <DryRun
              pipelineId={id}
              example={test?.request ?? { event, topic }}
              run={test && testRun}
              onStart={(iid, request) => setTest({ iid, request })}
            />
          ) : (
            <Form class="card padded stack" {...form}>
              <Inspector
                {...{ schemas, focus }}
                tools={choices.tools}
                pipeline={draft}
                isStored={!!id}
                onChange={setDraft}
                onFocus={setFocus}
              />
            </Form>
          )}
        </div>
      )}
      {view === "JSON" && (
        <Form {...form}>
          <JsonInput
            aria-label="JSON"
            expects="object"
            value={draft}
            onChange={(value) => {
              setDraft(asDoc(value));
              setFocus({ path: [] });
            }}
          />
        </Form>
      )}
      {view === "Versions" && (
        <Versions
          key={text(saved.version)}
          path={path}
          present={saved.version}
          canRestore={!isUnsaved}
          onRestored={adopt}
        />
      )}
    </>
  );
}
