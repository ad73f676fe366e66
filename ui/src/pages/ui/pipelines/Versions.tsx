import { useState } from "preact/hooks";
import { Alert, Await, Badge } from "../../../components/basics";
import { Diff } from "../../../components/Diff";
import { CursorPager } from "../../../components/Table";
import { api, query } from "../../../lib/api";
import { time } from "../../../lib/format";
import { useAction, useGet } from "../../../lib/hooks";
import type { Doc, Json } from "../../../lib/json";
import type { Page, Version } from "../../../lib/types";

const PAGE = 12;

interface Props {
  path: string;
  present: Json | undefined;
  canRestore: boolean;
  onRestored: (pipeline: Doc) => void;
}

export function Versions({ path, present, canRestore, onRestored }: Props) {
  const [cursor, setCursor] = useState("");
  const [picked, setPicked] = useState<number>();
  const action = useAction();
  // One more than is listed, to compare the last one with.
  const versions = useGet<Page<Version>>(`${path}/versions${query({ cursor, limit: PAGE + 1 })}`);
  return (
    <Await loaded={versions}>
      {({ data }) => {
        const listed = data.slice(0, PAGE);
        const at = Math.max(
          0,
          listed.findIndex((it) => it.version === picked),
        );
        const [shown, before] = [data[at], data[at + 1]];
        if (!shown) return <p class="loading">No versions are kept.</p>;
        const restore = async () =>
          onRestored(await api.post<Doc>(`${path}/versions/${shown.version}/restore`));
        return (
          <div class="columns versions">
            <div class="stack">
              {listed.map(({ version, saved_at, saved_by }) => (
                <button
                  class="tile"
                  key={version}
                  aria-current={version === shown.version}
                  onClick={() => setPicked(version)}
                >
                  <span>
                    <b>Version {version}</b>
                    <small>
                      {time(saved_at)} · {saved_by}
                    </small>
                  </span>
                </button>
              ))}
              <CursorPager
                cursor={cursor}
                next={data.length > PAGE ? (listed.at(-1)?.version ?? null) : null}
                onTurn={setCursor}
              />
            </div>
            <div class="card padded stack">
              <div class="row">
                <h2>
                  {before
                    ? `Changes from version ${before.version} to ${shown.version}`
                    : `Version ${shown.version}`}
                </h2>
                <div class="actions">
                  {shown.version === present ? (
                    <Badge status="current" />
                  ) : (
                    <button
                      disabled={!canRestore || action.busy}
                      onClick={() => action.run(restore)}
                    >
                      Restore
                    </button>
                  )}
                </div>
              </div>
              <Alert problem={action.problem} />
              <Diff from={(before ?? shown).pipeline} to={shown.pipeline} />
            </div>
          </div>
        );
      }}
    </Await>
  );
}
