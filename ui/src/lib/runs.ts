/** Reading a run, and keeping up with one. */

import { url } from "./api";
import { useGet } from "./hooks";
import type { Run, RunStep, RunSummary } from "./types";

export const isUnderWay = (run: RunSummary) => run.status === "running" || run.status === "waiting";

/** A run, kept up to date until it ends. */
export const useRun = (iid: string | undefined) =>
  useGet<Run>(iid ? url`/runs/${iid}` : null, (run) =>
    isUnderWay(run) ? (run.status === "running" ? 600 : 2000) : undefined,
  );

export const statusOf = (step: RunStep) => (step.attempts === 0 ? "skipped" : step.status);

export const stepStatuses = (run: Run | undefined) =>
  new Map(run?.steps.map((step) => [step.id, statusOf(step)]));

/** Why a run or a step failed. */
export const describeFailure = ({ reason, code }: Pick<RunSummary, "reason" | "code">) =>
  `${reason} (${code})`;
