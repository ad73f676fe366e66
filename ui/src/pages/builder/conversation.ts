/** The visitor's conversation with the builder: a persistent session, and one run for each request. */

import { useEffect, useState } from "preact/hooks";
import { follow, type LiveRun } from "../../demos/follow";
import { api, toProblem, url } from "../../lib/api";
import { useAction } from "../../lib/hooks";
import type { Page, RunSummary, Session } from "../../lib/types";
import { entriesOf, entriesOfRun, type Entry } from "./transcript";

export const PIPELINE = "pipeline-builder";

/** Sessions are listed by sid, and those of a pipeline start with its id. */
async function sessionPath(user: string) {
  const prefix = `pipe-${PIPELINE}-`;
  for (let cursor = prefix; cursor.startsWith(prefix);) {
    const page = await api.get<Page<Session>>(url`/sessions?cursor=${cursor}`);
    const own = page.data.find((it) => it.pipeline_id === PIPELINE && it.key === user);
    if (own) return url`/sessions/${own.sid}`;
    cursor = String(page.cursor);
  }
}

async function recall(user: string) {
  const runs = await api.get<Page<RunSummary>>(`/runs?pipeline_id=${PIPELINE}&status=running`);
  const unfinished = runs.data.findLast((run) => run.caller?.user === user && !run.dry_run);
  const path = await sessionPath(user);
  const entries = entriesOf(path ? ((await api.get<Session>(path)).history ?? []) : []);
  // The session holds the request that is being worked on, and so does its run.
  const last = entries.findLastIndex((entry) => entry.kind === "request");
  return { earlier: unfinished ? entries.slice(0, last) : entries, iid: unfinished?.iid };
}

export function useConversation(user: string) {
  const [entries, setEntries] = useState<Entry[]>();
  const [iid, setIid] = useState<string>();
  const { busy, problem, run } = useAction();

  const watch = async (earlier: Entry[], iid: string) => {
    let live: LiveRun["live"];
    setIid(iid);
    await follow(iid, (run) => {
      // The words stay up between the model's last one and the step's end.
      live = run.live ?? live;
      setEntries([...earlier, ...entriesOfRun({ ...run, live })]);
    }).finally(() => setIid(undefined));
  };
  useEffect(() => {
    run(async () => {
      const { earlier, iid } = await recall(user);
      setEntries(earlier);
      if (iid) await watch(earlier, iid);
    });
  }, []);

  return {
    entries,
    busy,
    problem,
    ask: (message: string) =>
      run(async () => {
        const earlier = entries ?? [];
        setEntries([...earlier, { kind: "request", text: message }]);
        const body = { event: { message, reply: false } };
        const run = await api.post<RunSummary>(`/pipelines/${PIPELINE}/trigger?wait_ms=0`, body);
        await watch(earlier, run.iid);
      }),
    stop:
      iid === undefined
        ? undefined
        : () =>
            void api.post(url`/runs/${iid}/cancel`).catch((error) => {
              // A 409 says that it has just ended by itself.
              const { status, message: text } = toProblem(error);
              if (status !== 409) setEntries((it = []) => [...it, { kind: "failure", text }]);
            }),
    forget: () =>
      run(async () => {
        const path = await sessionPath(user);
        if (path) await api.delete(path);
        setEntries([]);
      }),
  };
}

export type Conversation = ReturnType<typeof useConversation>;
