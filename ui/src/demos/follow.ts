import { api, toProblem, url } from "../lib/api";
import { isUnderWay } from "../lib/runs";
import type { Run } from "../lib/types";

export interface LiveRun extends Run {
  /** What a model is writing, after `turn` finished replies. */
  live?: { cursor: number; turn: number; text: string } | null;
}

/** Each answer holds the whole run, so a fast model is not asked after for every word. */
const BREATH_MS = 60;
const MAX_MISSES = 10;

export const pause = (ms: number) => new Promise((resolve) => setTimeout(resolve, ms));

/** Long-polls a run until it ends, through short outages. */
export async function follow(iid: string, show: (run: LiveRun) => void): Promise<LiveRun> {
  for (let cursor = 0, misses = 0; ; await pause(misses ? 1000 : BREATH_MS)) {
    try {
      const run = await api.get<LiveRun>(url`/runs/${iid}/live?cursor=${cursor}`);
      show(run);
      if (!isUnderWay(run)) return run;
      [cursor, misses] = [run.live?.cursor ?? 0, 0];
    } catch (error) {
      if ((toProblem(error).status ?? 500) < 500 || ++misses > MAX_MISSES) throw error;
    }
  }
}
