import { Bars } from "../../../components/Bars";
import { Alert, Badge } from "../../../components/basics";
import { url } from "../../../lib/api";
import { count, duration, sum, time } from "../../../lib/format";
import { useGet } from "../../../lib/hooks";
import { text, type Doc } from "../../../lib/json";
import { describeTrigger } from "../../../lib/steps";
import type { Page, RunSummary } from "../../../lib/types";

export const BARS = 24;
const MOST_RUNS = 500;

function medianDuration(runs: RunSummary[]) {
  const durations = runs.flatMap((run) => run.duration_ms ?? []).sort((a, b) => a - b);
  return durations[durations.length >> 1];
}

interface Props {
  pipeline: Doc;
  since: number;
  /** The milliseconds that a bar covers. */
  step: number;
  /** The queue's lengths, as seen while the page was open. */
  queue: number[];
}

/** One pipeline's charts. With more runs than it asks for, they cover only the latest. */
export function Activity({ pipeline, since, step, queue }: Props) {
  const id = text(pipeline.pipeline_id);
  const { data: page, problem } = useGet<Page<RunSummary>>(
    url`/runs?pipeline_id=${id}&since=${since}&limit=${MOST_RUNS}`,
    15_000,
  );
  const runs = page?.data.filter((run) => !run.dry_run) ?? [];
  const start = (page?.cursor && page.data.at(-1)?.started_at) || since;
  const width = page?.cursor ? ((page.data[0]?.started_at ?? start) + 1 - start) / BARS : step;
  const slots = Array.from({ length: BARS }, (_, at) =>
    runs.filter((run) => Math.min(BARS - 1, Math.floor((run.started_at - start) / width)) === at),
  );
  const chart = (
    measure: (runs: RunSummary[]) => number | undefined,
    format: (value?: number) => string = count,
  ) => ({
    figure: page ? format(measure(runs)) : "",
    values: slots.map((runs) => measure(runs) ?? 0),
    describe: (value: number, at: number) => `${time(start + at * width)}: ${format(value)}`,
  });
  return (
    <article class="card activity">
      <div>
        <h3>
          <a href={url`#/pipelines/${id}`}>{id}</a> {!pipeline.active && <Badge status="draft" />}
        </h3>
        <small>{describeTrigger(pipeline)}</small>
        {page?.cursor && (
          <small>
            Latest {MOST_RUNS} runs, over {duration(width * BARS)}
          </small>
        )}
        <Alert problem={problem} />
      </div>
      <a class="charts" href={url`#/runs?pipeline_id=${id}`}>
        <Bars title="Runs" {...chart((runs) => runs.length)} />
        <Bars
          title="Failures"
          tone="bad"
          {...chart((runs) => runs.filter((run) => run.status === "failed").length)}
        />
        <Bars title="Latency" tone="good" {...chart(medianDuration, duration)} />
        <Bars
          title="Queue"
          tone="warn"
          figure={count(queue.at(-1))}
          values={[...Array<number>(BARS - queue.length).fill(0), ...queue]}
          describe={(value) => `${count(value)} waiting`}
        />
        <Bars
          title="Tokens"
          tone="model"
          {...chart((runs) => sum(runs.map((run) => run.usage?.total_tokens ?? 0)))}
        />
      </a>
    </article>
  );
}
