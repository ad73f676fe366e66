import { Alert, Await, Badge, Facts, Header, Value } from "../../../components/basics";
import { Timeline } from "../../../components/Timeline";
import { api, query, url } from "../../../lib/api";
import { count, duration, time } from "../../../lib/format";
import { useAction, useGet } from "../../../lib/hooks";
import { go } from "../../../lib/router";
import { isUnderWay, useRun } from "../../../lib/runs";
import type { Approval, Page, Run } from "../../../lib/types";
import { ApprovalCard } from "./Approvals";

export function RunPage({ iid, onDecided }: { iid: string; onDecided: () => void }) {
  const loaded = useRun(iid);
  const action = useAction();
  const waiting =
    loaded.data && isUnderWay(loaded.data)
      ? `/approvals${query({ pipeline_id: loaded.data.pipeline_id, limit: 1000 })}`
      : null;
  const approvals = useGet<Page<Approval>>(waiting, 3000);
  const order = (verb: string) =>
    action.run(() => api.post(url`/runs/${iid}/${verb}`).then(loaded.reload));
  const replay = (id: string) =>
    action.run(async () =>
      go(`/runs/${(await api.post<Run>(url`/pipelines/${id}/test`, { replay: iid })).iid}`),
    );
  const decided = () => [loaded.reload, approvals.reload, onDecided].forEach((reload) => reload());
  return (
    <Await loaded={loaded}>
      {(run) => {
        const { pipeline_id: id, usage } = run;
        return (
          <>
            <Header
              title={id ?? run.tool ?? iid}
              parent={["Runs", "#/runs"]}
              badges={
                <>
                  <Badge status={run.status} />
                  {run.dry_run && <Badge status="dry run" />}
                </>
              }
            >
              {id && (
                <button
                  title="Puts this event through the present pipeline, without effects"
                  onClick={() => replay(id)}
                >
                  Replay as a dry run
                </button>
              )}
              {run.status === "failed" && (
                <button
                  class="primary"
                  title="Continues at the step that failed"
                  onClick={() => order("retry")}
                >
                  Retry
                </button>
              )}
              {isUnderWay(run) && (
                <button class="danger" onClick={() => order("cancel")}>
                  Cancel run
                </button>
              )}
            </Header>
            <Alert problem={action.problem} />
            <Facts
              facts={{
                Pipeline: id && (
                  <a href={url`#/pipelines/${id}`}>
                    {id}, version {run.version}
                  </a>
                ),
                Started: time(run.started_at),
                Duration: duration(run.duration_ms),
                By: run.caller?.client_id ?? run.caller?.user,
                Tokens: usage?.total_tokens
                  ? `${count(usage.tokens_in)} in, ${count(usage.tokens_out)} out`
                  : null,
                "Run ID": run.trace_id === iid ? null : iid,
                [run.trace_id === iid ? "Run and trace ID" : "Trace ID"]: run.trace_id && (
                  <a href={url`#/runs?trace_id=${run.trace_id}`}>{run.trace_id}</a>
                ),
              }}
            />
            {approvals.data?.data
              .filter((it) => it.iid === iid)
              .map((it) => (
                <ApprovalCard key={it.id} approval={it} onDecided={decided} />
              ))}
            <div class="columns run">
              <Timeline run={run} />
              <div class="card padded stack">
                {run.topic && <Value title="Topic" value={run.topic} />}
                <Value title="Event" value={run.event} />
                <details>
                  <summary>Context</summary>
                  <Value value={run.context} />
                </details>
              </div>
            </div>
          </>
        );
      }}
    </Await>
  );
}
