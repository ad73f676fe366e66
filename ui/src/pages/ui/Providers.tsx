import { Await, Empty, Header, Value } from "../../components/basics";
import { Table } from "../../components/Table";
import { useGet } from "../../lib/hooks";
import { text, type Doc } from "../../lib/json";

const EXAMPLE = `curl -u "$EMQX_API_CREDS" ${location.origin}/api/v5/ai/providers \\
  -H 'content-type: application/json' \\
  -d '{"name": "openai", "type": "openai", "api_key": "sk-…"}'`;

export function Providers() {
  return (
    <>
      <Header title="Providers" />
      <Await loaded={useGet<Doc[]>("/providers", 10_000)}>
        {(providers) =>
          providers.length ? (
            <Table
              rows={providers}
              columns={{
                Name: (it) => <b>{text(it.name)}</b>,
                Type: (it) => text(it.type),
                Address: (it) => <code>{text(it.base_url)}</code>,
              }}
            />
          ) : (
            <Empty icon="providers" title="No AI providers yet">
              Model steps and agents reach a model through a provider, which they name.
            </Empty>
          )
        }
      </Await>
      <section class="card padded">
        <Value title="Providers belong to the broker. To add one:" value={EXAMPLE} />
      </section>
    </>
  );
}
