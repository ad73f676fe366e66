import { useState } from "preact/hooks";
import { Await, Badge, Empty, Header, matches, Search } from "../../../components/basics";
import { Table } from "../../../components/Table";
import { label } from "../../../lib/format";
import { useGet } from "../../../lib/hooks";
import { text, type Doc } from "../../../lib/json";
import type { Statuses } from "../../../lib/types";
import { nameOf, pathOf, statusWord, type Kind } from "./kinds";

export const useStatuses = (kind: Kind) =>
  useGet<Statuses>(kind.hasStatuses ? `/${kind.folder}/statuses` : null, 10_000);

export function Definitions({ kind }: { kind: Kind }) {
  const [search, setSearch] = useState("");
  const statuses = useStatuses(kind).data;
  const Status = (definition: Doc) => {
    const found = statuses?.[nameOf(kind, definition).join("@")];
    return (
      found && (
        <>
          <Badge status={statusWord(found.status)} />
          <small>{found.error}</small>
        </>
      )
    );
  };
  return (
    <>
      <Header title={label(kind.folder)}>
        <Search noun={kind.folder} value={search} onChange={setSearch} />
        <a class="button primary" href={`#/new/${kind.folder}`}>
          New {kind.noun}
        </a>
      </Header>
      <Await loaded={useGet<Doc[]>(`/${kind.folder}`)}>
        {(all) =>
          all.length ? (
            <Table
              rows={all.filter((it) => matches(search, ...nameOf(kind, it), text(it.desc)))}
              link={(it) => `#${pathOf(kind.folder, nameOf(kind, it))}`}
              columns={{
                ID: (it) => text(it.id),
                ...kind.columns,
                ...(kind.hasStatuses && { Status }),
              }}
            />
          ) : (
            <Empty icon={kind.folder} title={`No ${kind.folder} yet`}>
              {kind.purpose} <a href={`#/new/${kind.folder}`}>Create the first one.</a>
            </Empty>
          )
        }
      </Await>
    </>
  );
}
