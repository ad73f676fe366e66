/** Trying a saved tool or agent. */

import { useState } from "preact/hooks";
import { Alert, Await, Badge, Value } from "../../../components/basics";
import { Chat } from "../../../components/Chat";
import { Images } from "../../../components/Conversation";
import { Fields } from "../../../components/form/Fields";
import { Form } from "../../../components/form/Form";
import { blank } from "../../../components/form/schema";
import { api, Problem, url } from "../../../lib/api";
import { useAction, useGet } from "../../../lib/hooks";
import { asDoc, type Doc } from "../../../lib/json";
import type { Invocation, Schema } from "../../../lib/types";

export function TryTool({ path, tool }: { path: string; tool: Doc }) {
  const schema = useGet<Schema>(`${path}/arguments`);
  const [edited, setEdited] = useState<Doc>();
  const request = edited ?? { args: blank(schema.data ?? {}) };
  const [first, setFirst] = useState<Invocation>();
  const later = useGet<Invocation>(
    first?.status === "running" ? url`/invocations/${first.id}` : null,
    (it) => (it.status === "running" ? 100 : undefined),
  );
  const outcome = later.data ?? first;
  const action = useAction();
  const call = async () => {
    setFirst(undefined);
    setFirst(await api.post<Invocation>(`${path}/invoke`, request));
  };
  return (
    <Form class="card padded stack" onSubmit={() => action.run(call)}>
      <h2>Try it</h2>
      <p class="muted">
        This calls the saved tool for real.
        {tool.approval && (
          <>
            {" "}
            The call may wait for <a href="#/approvals">approval</a>.
          </>
        )}
      </p>
      <Await loaded={schema}>
        {(args) =>
          Object.keys(args.properties ?? {}).length ? (
            <Fields
              schema={args}
              value={asDoc(request.args)}
              path={[]}
              onChange={(args) => setEdited({ args })}
            />
          ) : (
            <Fields
              schema={{ properties: { args: {} } }}
              value={request}
              path={[]}
              onChange={setEdited}
            />
          )
        }
      </Await>
      <div class="row">
        <button disabled={action.busy || !schema.data}>Call</button>
        {outcome && <Badge status={outcome.status} />}
      </div>
      <Alert problem={action.problem ?? later.problem ?? outcome?.reason} />
      {outcome?.result !== undefined && <Value title="Result" value={outcome.result} />}
      <Images attachments={outcome?.attachments} />
    </Form>
  );
}

interface Turn {
  task_id: string;
  text: string;
  cursor: number;
  finished: boolean;
  error?: { message: string };
}

export function AgentChat({ path }: { path: string }) {
  const ask = async (text: string, show: (answer: string) => void) => {
    let turn = await api.post<Turn>(`${path}/chat?cursor=0`, { text });
    for (show(turn.text); !turn.finished; show(turn.text)) {
      turn = await api.get<Turn>(path + url`/chat/${turn.task_id}?cursor=${turn.cursor}`);
    }
    if (turn.error) throw new Problem(turn.error.message);
  };
  return (
    <section class="card padded stack">
      <h2>Chat</h2>
      <p class="muted">
        Talk to the saved agent in a conversation of your own. Its tool calls are real.
      </p>
      <Chat ask={ask} />
    </section>
  );
}
