import { useMemo, useState } from "preact/hooks";
import {
  Alert,
  Await,
  Badge,
  Facts,
  Header,
  matches,
  Search,
  Tabs,
} from "../../../components/basics";
import { usePaging } from "../../../components/Table";
import { url } from "../../../lib/api";
import { count, sum } from "../../../lib/format";
import { useGet } from "../../../lib/hooks";
import { text, type Doc } from "../../../lib/json";
import { describeTrigger } from "../../../lib/steps";
import type { Activity, Counts, Status } from "../../../lib/types";
import { Starters } from "../pipelines/Starters";
import { chartOf, Charts } from "./Charts";
import { Concerns } from "./Concerns";

const PERIODS = { "15 min": "15m", Hour: "1h", Day: "1d", Week: "7d" };
const REFRESH_MS = 5000;

type Period = keyof typeof PERIODS;

const idOf = (pipeline: Doc) => text(pipeline.pipeline_id);

/** Those that fail come first, then the busiest. */
function rank(pipelines: Doc[], activity: Activity | undefined) {
  const lead = (a: Doc, b: Doc, name: "failures" | "runs") =>
    (chartOf(activity, idOf(b))?.total[name] ?? 0) - (chartOf(activity, idOf(a))?.total[name] ?? 0);
  return pipelines.toSorted((a, b) => lead(a, b, "failures") || lead(a, b, "runs"));
}

export function Overview() {
  const [period, setPeriod] = useState<Period>("Hour");
  const [search, setSearch] = useState("");
  const path = `/activity?period=${PERIODS[period]}`;
  const pipelines = useGet<Doc[]>("/pipelines", 30_000);
  const status = useGet<Status>("/status", REFRESH_MS);
  const activity = useGet<Activity>(path, REFRESH_MS);
  // Not with each refresh, so that rows do not trade places while they are being read.
  const ranked = useMemo(
    () => rank(pipelines.data ?? [], activity.data),
    [pipelines.data, !activity.data],
  );
  const concerns = (
    <Concerns
      search={search}
      pipelineIds={ranked.map(idOf)}
      status={status.data}
      activity={activity.data}
    />
  );
  const total = (name: keyof Counts) =>
    count(sum(Object.values(status.data?.pipelines ?? {}).map((counts) => counts[name] ?? 0)));

  if (pipelines.data?.length === 0) {
    return (
      <>
        <Header title="Welcome to MQTT Agent">
          <a class="button primary" href="#/new/pipelines">
            New pipeline
          </a>
        </Header>
        {concerns}
        <Starters />
      </>
    );
  }
  return (
    <>
      <Header title="Overview">
        <Search noun="pipelines" value={search} onChange={setSearch} />
        <Tabs tabs={Object.keys(PERIODS) as Period[]} current={period} onPick={setPeriod} />
      </Header>
      {!pipelines.problem && <Alert problem={status.problem ?? activity.problem} />}
      {concerns}
      <Await loaded={pipelines}>
        {(all) => (
          <div class="totals">
            <Facts
              facts={{
                "Active pipelines": count(all.filter((it) => it.active).length),
                Running: total("running"),
                Queued: total("waiting"),
                "Completed since start": total("completed"),
                "Failed since start": total("failed"),
              }}
            />
          </div>
        )}
      </Await>
      {activity.data && ranked.length > 1 && !search && (
        <article class="card activity">
          <h3>All pipelines</h3>
          <Charts activity={activity.data} bars={activity.data.bars} link="#/runs" />
        </article>
      )}
      {activity.data && pipelines.data && (
        <Rows path={path} pipelines={ranked.filter((it) => matches(search, idOf(it)))} />
      )}
    </>
  );
}

function Rows({ path, pipelines }: { path: string; pipelines: Doc[] }) {
  const { shown, pager } = usePaging(pipelines, 8);
  const wanted = shown.map((it) => url`&pipeline_id=${idOf(it)}`).join("");
  const activity = useGet<Activity>(path + wanted, REFRESH_MS).data;
  return (
    <>
      {shown.map((pipeline) => {
        const id = idOf(pipeline);
        return (
          <article class="card activity" key={id}>
            <div>
              <h3>
                <a href={url`#/pipelines/${id}`}>{id}</a>{" "}
                {!pipeline.active && <Badge status="draft" />}
              </h3>
              <small>{describeTrigger(pipeline)}</small>
            </div>
            {activity && (
              <Charts
                activity={activity}
                bars={chartOf(activity, id)?.bars}
                link={url`#/runs?pipeline_id=${id}`}
              />
            )}
          </article>
        );
      })}
      {!shown.length && <p class="loading">Nothing matches.</p>}
      {pager}
    </>
  );
}
