import { useState } from "preact/hooks";
import { Alert, Await, Empty, Header, Value } from "../../../components/basics";
import { CursorPager } from "../../../components/Table";
import { api, query, url } from "../../../lib/api";
import { duration, time } from "../../../lib/format";
import { useAction, useGet } from "../../../lib/hooks";
import { pretty } from "../../../lib/json";
import type { Approval, Page } from "../../../lib/types";
import { pathOfTool } from "../definitions/kinds";

export function Approvals({ onDecided }: { onDecided: () => void }) {
  const [cursor, setCursor] = useState("");
  const approvals = useGet<Page<Approval>>(`/approvals${query({ cursor, limit: 20 })}`, 3000);
  const decided = () => {
    approvals.reload();
    onDecided();
  };
  return (
    <>
      <Header title="Approvals" />
      <Await loaded={approvals}>
        {(page) => (
          <>
            {page.data.map((it) => (
              <ApprovalCard key={it.id} approval={it} onDecided={decided} />
            ))}
            {!page.data.length && (
              <Empty icon="approvals" title="Nothing is waiting">
                Calls of a tool that needs approval wait here until a person decides.
              </Empty>
            )}
            <CursorPager cursor={cursor} next={page.cursor} onTurn={setCursor} />
          </>
        )}
      </Await>
    </>
  );
}

export function ApprovalCard({
  approval,
  onDecided,
}: {
  approval: Approval;
  onDecided: () => void;
}) {
  const [note, setNote] = useState("");
  const { busy, problem, run } = useAction();
  const decide = (approve: boolean) =>
    run(() =>
      api
        .post(url`/approvals/${approval.id}`, { approve, note: note || undefined })
        .then(onDecided),
    );
  return (
    <article class="card padded stack approval">
      <div>
        <h2>
          <a href={url`#/runs/${approval.iid}`}>{approval.pipeline_id ?? "A direct call"}</a> asks
          to call <a href={`#${pathOfTool(approval.tool)}`}>{approval.tool}</a>
        </h2>
        <small>
          Asked at {time(approval.requested_at)}. Without a decision it is refused in{" "}
          {duration(approval.expires_at - Date.now())}.
        </small>
      </div>
      <Value title="With exactly these arguments" value={pretty(approval.args)} />
      <Alert problem={problem} />
      <div class="row">
        <input
          aria-label="Note"
          placeholder="A note for the record (optional)"
          value={note}
          onInput={(event) => setNote(event.currentTarget.value)}
        />
        <button class="danger" disabled={busy} onClick={() => decide(false)}>
          Refuse
        </button>
        <button class="primary" disabled={busy} onClick={() => decide(true)}>
          Approve
        </button>
      </div>
    </article>
  );
}
