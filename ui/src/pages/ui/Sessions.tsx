import { useState } from "preact/hooks";
import { Alert, Await, Badge, Empty, Facts, Header } from "../../components/basics";
import { Conversation } from "../../components/Conversation";
import { CursorPager, Table } from "../../components/Table";
import { api, query, url } from "../../lib/api";
import { count, time } from "../../lib/format";
import { useAction, useGet } from "../../lib/hooks";
import { go } from "../../lib/router";
import type { Page, Session } from "../../lib/types";

export function Sessions() {
  const [cursor, setCursor] = useState("");
  return (
    <>
      <Header title="Sessions" />
      <Await loaded={useGet<Page<Session>>(`/sessions${query({ cursor, limit: 50 })}`, 5000)}>
        {(page) =>
          page.data.length || cursor ? (
            <>
              <Table
                rows={page.data}
                link={(it) => url`#/sessions/${it.sid}`}
                columns={{
                  Session: (it) => it.key ?? it.sid,
                  Status: (it) => <Badge status={it.status} />,
                  Pipeline: (it) => it.pipeline_id ?? "–",
                  Messages: (it) => count(it.message_count),
                  Tokens: (it) => count(it.usage.total_tokens),
                  "Last used": (it) => <time>{time(it.updated_at)}</time>,
                }}
              />
              <CursorPager cursor={cursor} next={page.cursor} onTurn={setCursor} />
            </>
          ) : (
            <Empty icon="sessions" title="No sessions">
              A conversation with a model is listed while it is at work, and for as long as an agent
              or a persistent step keeps it.
            </Empty>
          )
        }
      </Await>
    </>
  );
}

export function SessionPage({ sid }: { sid: string }) {
  const path = url`/sessions/${sid}`;
  const session = useGet<Session>(path, 5000);
  const action = useAction();
  const forget = async () => {
    if (!confirm("Stop this session and forget its history?")) return;
    await api.delete(path);
    go("/sessions");
  };
  return (
    <>
      <Header
        title={session.data?.key ?? sid}
        parent={["Sessions", "#/sessions"]}
        badges={session.data && <Badge status={session.data.status} />}
      >
        <button class="danger" onClick={() => action.run(forget)}>
          Forget
        </button>
      </Header>
      <Alert problem={action.problem} />
      <Await loaded={session}>
        {(it) => (
          <>
            <Facts
              facts={{
                Pipeline: it.pipeline_id,
                "Last used": time(it.updated_at),
                "Tokens in": count(it.usage.tokens_in),
                "Tokens out": count(it.usage.tokens_out),
                Session: <code>{sid}</code>,
              }}
            />
            <div class="card padded">
              <Conversation messages={it.history ?? []} />
            </div>
          </>
        )}
      </Await>
    </>
  );
}
