import { Bars } from "../../../components/Bars";
import { count, duration, sum, time } from "../../../lib/format";
import type { Activity, Bar } from "../../../lib/types";

const IDLE: Bar = { runs: 0, failures: 0, duration_ms: 0, tokens: 0, queue: 0 };

const total = (name: keyof Bar) => (bars: Bar[]) => sum(bars.map((bar) => bar[name]));
const longestQueue = (bars: Bar[]) => Math.max(...bars.map((bar) => bar.queue));

function meanDuration(bars: Bar[]) {
  const runs = total("runs")(bars);
  return runs ? total("duration_ms")(bars) / runs : undefined;
}

/** What a pipeline did in the period, if anything. Its id may be a word such as `constructor`. */
export const chartOf = (activity: Activity | undefined, id: string) =>
  activity && Object.hasOwn(activity.pipelines, id) ? activity.pipelines[id] : undefined;

interface Props {
  activity: Activity;
  /** Left out for a pipeline that did nothing. */
  bars?: Bar[];
  link: string;
}

export function Charts({ activity, bars = activity.bars.map(() => IDLE), link }: Props) {
  const chart = (
    measure: (bars: Bar[]) => number | undefined,
    format: (value?: number) => string = count,
  ) => ({
    figure: format(measure(bars)),
    values: bars.map((bar) => measure([bar]) ?? 0),
    describe: (_: number, at: number) =>
      `${time(activity.since + at * activity.step_ms)}: ${format(measure(bars.slice(at, at + 1)))}`,
  });
  return (
    <a class="charts" href={link}>
      <Bars title="Runs" {...chart(total("runs"))} />
      <Bars title="Failures" tone="bad" {...chart(total("failures"))} />
      <Bars
        title="Latency"
        tone="good"
        {...chart(meanDuration, (ms) => (ms === undefined ? "–" : `${duration(ms)} avg`))}
      />
      <Bars
        title="Queue"
        tone="warn"
        {...chart(longestQueue, (most) => (most ? `up to ${count(most)}` : "0"))}
      />
      <Bars title="Tokens" tone="model" {...chart(total("tokens"))} />
    </a>
  );
}
