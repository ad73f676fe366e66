import { useMemo } from "preact/hooks";
import { Await, Badge, Empty, Header } from "../../../components/basics";
import { CursorPager, Table } from "../../../components/Table";
import { query, url } from "../../../lib/api";
import { count, duration, label, time } from "../../../lib/format";
import { useGet } from "../../../lib/hooks";
import { go } from "../../../lib/router";
import type { Page, RunSummary } from "../../../lib/types";

const STATUSES = ["running", "waiting", "completed", "failed", "cancelled"];
const HOURS = { 1: "Last hour", 24: "Last day", 168: "Last week" };

export function Runs({ parameters }: { parameters: URLSearchParams }) {
  const filter = Object.fromEntries(parameters);
  const { hours, cursor = "", ...rest } = filter;
  const since = useMemo(() => Number(hours) && Date.now() - Number(hours) * 3_600_000, [hours]);
  const runs = useGet<Page<RunSummary>>(
    `/runs${query({ ...rest, cursor, since, limit: 50 })}`,
    3000,
  );
  const set = (name: string, value: string) =>
    go(`/runs${query({ ...filter, cursor: "", [name]: value.trim() })}`);
  const bind = (name: string) => ({
    "aria-label": label(name),
    onChange: (event: { currentTarget: { value: string } }) => set(name, event.currentTarget.value),
  });
  return (
    <>
      <Header title="Runs">
        {["pipeline_id", "trace_id"].map((name) => (
          <input
            type="search"
            key={`${name} ${filter[name]}`}
            placeholder={name === "trace_id" ? "Trace or run ID" : label(name)}
            defaultValue={filter[name]}
            {...bind(name)}
          />
        ))}
        <select value={filter.status ?? ""} {...bind("status")}>
          <option value="">Any status</option>
          {STATUSES.map((status) => (
            <option key={status} value={status}>
              {label(status)}
            </option>
          ))}
        </select>
        <select value={hours ?? ""} {...bind("hours")}>
          <option value="">Any time</option>
          {Object.entries(HOURS).map(([hours, name]) => (
            <option key={hours} value={hours}>
              {name}
            </option>
          ))}
        </select>
      </Header>
      <Await loaded={runs}>
        {(page) =>
          page.data.length || parameters.size ? (
            <>
              <Table
                rows={page.data}
                link={(run) => url`#/runs/${run.iid}`}
                columns={{
                  Run: (run) => run.pipeline_id ?? run.tool,
                  Status: (run) => (
                    <>
                      <Badge status={run.status} /> {run.dry_run && <Badge status="dry run" />}
                      <small class="clamp">{run.reason}</small>
                    </>
                  ),
                  Started: (run) => <time>{time(run.started_at)}</time>,
                  By: (run) => run.caller?.client_id ?? run.caller?.user ?? run.caller?.type,
                  Duration: (run) => duration(run.duration_ms),
                  Tokens: (run) => (run.usage?.total_tokens ? count(run.usage.total_tokens) : "–"),
                }}
              />
              {!page.data.length && /^[0-9a-f-]{36}$/.test(filter.trace_id ?? "") && (
                <a href={url`#/runs/${filter.trace_id ?? ""}`}>Open the run with this ID</a>
              )}
              <CursorPager
                cursor={cursor}
                next={page.cursor}
                onTurn={(cursor) => set("cursor", cursor)}
              />
            </>
          ) : (
            <Empty icon="runs" title="No runs yet">
              Each message that matches an active <a href="#/pipelines">pipeline</a> starts a run.
              It appears here with every step that it took.
            </Empty>
          )
        }
      </Await>
    </>
  );
}
