import { useEffect, useState } from "preact/hooks";
import { Alert, Await, Facts, Header, matches, Search, Tabs } from "../../../components/basics";
import { usePaging } from "../../../components/Table";
import { count, sum } from "../../../lib/format";
import { useGet } from "../../../lib/hooks";
import { text, type Doc } from "../../../lib/json";
import type { Counts, Status } from "../../../lib/types";
import { Starters } from "../pipelines/Starters";
import { Activity, BARS } from "./Activity";
import { useConcerns, type Concern } from "./concerns";

const MINUTES = { "15 min": 15, Hour: 60, Day: 1440, Week: 10_080 };

type Period = keyof typeof MINUTES;

export function Overview() {
  const [period, setPeriod] = useState<Period>("Hour");
  const [search, setSearch] = useState("");
  const [samples, setSamples] = useState<Status[]>([]);
  const pipelines = useGet<Doc[]>("/pipelines", 30_000);
  const { data: status, problem } = useGet<Status>("/status", 5000);
  useEffect(() => status && setSamples((samples) => [...samples, status].slice(-BARS)), [status]);
  // It moves on in steps, since each move makes every chart ask anew.
  const step = (MINUTES[period] * 60_000) / BARS;
  const since = (Math.ceil(Date.now() / step) - BARS) * step;
  const concerns = useConcerns(status, since);

  const unhealthy = new Set(concerns.map((concern) => concern.pipelineId));
  // By the first counts, so that rows do not trade places while they are being read.
  const first = (samples[0] ?? status)?.pipelines;
  const rank = (id: string) => (unhealthy.has(id) ? 1e15 : 0) + (first?.[id]?.completed ?? 0);
  const ranked = (pipelines.data ?? [])
    .filter((it) => matches(search, text(it.pipeline_id)))
    .sort((a, b) => rank(text(b.pipeline_id)) - rank(text(a.pipeline_id)));
  const { shown, pager } = usePaging(ranked, 8);
  const total = (name: keyof Counts) =>
    count(sum(Object.values(status?.pipelines ?? {}).map((counts) => counts[name] ?? 0)));

  if (pipelines.data?.length === 0) {
    return (
      <>
        <Header title="Welcome to MQTT Agent">
          <a class="button primary" href="#/new/pipelines">
            New pipeline
          </a>
        </Header>
        <Concerns concerns={concerns} />
        <Starters />
      </>
    );
  }
  return (
    <>
      <Header title="Overview">
        <Search noun="pipelines" value={search} onChange={setSearch} />
        <Tabs tabs={Object.keys(MINUTES) as Period[]} current={period} onPick={setPeriod} />
      </Header>
      {!pipelines.problem && <Alert problem={problem} />}
      <Concerns concerns={concerns} />
      <Await loaded={pipelines}>
        {(all) => (
          <>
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
            {status &&
              shown.map((pipeline) => {
                const id = text(pipeline.pipeline_id);
                return (
                  <Activity
                    key={id}
                    pipeline={pipeline}
                    since={since}
                    step={step}
                    queue={samples.map((it) => it.pipelines[id]?.waiting ?? 0)}
                  />
                );
              })}
            {!shown.length && <p class="loading">Nothing matches.</p>}
            {pager}
          </>
        )}
      </Await>
    </>
  );
}

function Concerns({ concerns }: { concerns: Concern[] }) {
  const { shown, pager } = usePaging(concerns, 5);
  if (!concerns.length) return null;
  return (
    <section class="card padded stack concerns">
      <h2>Needs attention</h2>
      {shown.map(({ subject, state, cause, link }, at) => (
        <p key={at}>
          <a href={link}>{subject}</a>
          <span class="badge bad">{state}</span>
          <span class="clamp" title={cause}>
            {cause}
          </span>
        </p>
      ))}
      {pager}
    </section>
  );
}
