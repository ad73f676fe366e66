import { useState } from "preact/hooks";
import { api, url } from "../lib/api";
import { useAction, type Loaded } from "../lib/hooks";
import type { Doc } from "../lib/json";
import type { Run, Schema } from "../lib/types";
import { Alert, Await, Badge } from "./basics";
import { Fields } from "./form/Fields";
import { Form } from "./form/Form";
import { Timeline } from "./Timeline";

const REQUEST: Schema = {
  properties: {
    event: { description: "The message's payload." },
    topic: { type: "string", description: "By default, one that matches the trigger." },
    results: {
      description: "Answers to use instead of real ones, by a step's id or a tool's `type@id`.",
    },
  },
};

interface Props {
  pipelineId: string;
  /** The request to start from. */
  example: Doc;
  run?: Loaded<Run>;
  onStart: (iid: string, request: Doc) => void;
}

/** Asks for an event, and shows a dry run of the saved pipeline step by step. */
export function DryRun({ pipelineId, example, run, onStart }: Props) {
  const [edited, setRequest] = useState<Doc>();
  const request = edited ?? example;
  const action = useAction();
  const start = async () =>
    onStart((await api.post<Run>(url`/pipelines/${pipelineId}/test`, request)).iid, request);
  return (
    <div class="stack">
      <Form class="card padded stack" problem={action.problem} onSubmit={() => action.run(start)}>
        <h2>Dry run</h2>
        <p class="muted">
          Tools that cause effects are checked but not executed. Reads and model calls are real.
        </p>
        <Fields schema={REQUEST} value={request} path={[]} onChange={setRequest} />
        <Alert problem={action.problem} />
        <div class="row">
          <button class="primary" disabled={action.busy}>
            Run test
          </button>
          {run?.data && <Badge status={run.data.status} />}
        </div>
      </Form>
      {run && <Await loaded={run}>{(run) => <Timeline key={run.iid} run={run} />}</Await>}
    </div>
  );
}
