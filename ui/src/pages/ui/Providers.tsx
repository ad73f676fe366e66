import { Await, Empty, Header } from "../../components/basics";
import { Table } from "../../components/Table";
import { useGet } from "../../lib/hooks";
import { text, type Doc } from "../../lib/json";

export function Providers() {
  const advice = (
    <>
      Providers belong to the broker. Add one with <code>POST /api/v5/ai/providers</code>; model
      steps and agents then use it by name.
    </>
  );
  return (
    <>
      <Header title="Providers" />
      <Await loaded={useGet<Doc[]>("/providers", 10_000)}>
        {(providers) =>
          providers.length ? (
            <>
              <Table
                rows={providers}
                columns={{
                  Name: (it) => <b>{text(it.name)}</b>,
                  Type: (it) => text(it.type),
                  Address: (it) => <code>{text(it.base_url)}</code>,
                }}
              />
              <p class="muted">{advice}</p>
            </>
          ) : (
            <Empty icon="providers" title="No AI providers yet">
              {advice}
            </Empty>
          )
        }
      </Await>
    </>
  );
}
