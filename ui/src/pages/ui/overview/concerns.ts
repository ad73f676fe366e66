import { url } from "../../../lib/api";
import { plural } from "../../../lib/format";
import { useGet } from "../../../lib/hooks";
import type { Page, RunSummary, Status, Statuses } from "../../../lib/types";

/** Something unhealthy, with its cause. */
export interface Concern {
  subject: string;
  state: string;
  cause: string;
  link?: string;
  pipelineId?: string;
}

export function useConcerns(status: Status | undefined, since: number): Concern[] {
  const connections = useGet<Statuses>("/connections/statuses", 15_000).data;
  const tools = useGet<Statuses>("/tools/statuses", 15_000).data;
  const failures = useGet<Page<RunSummary>>(
    `/runs?status=failed&limit=200&since=${since}`,
    10_000,
  ).data;

  const broken = (folder: string, statuses: Statuses = {}) =>
    Object.entries(statuses).flatMap(([name, { status, error }]) =>
      error && status !== "stopped"
        ? [
            {
              subject: name,
              state: status,
              cause: error,
              link: url`#/${folder}/${name}`.replace(/(?<=^#\/tools\/\w+)%40/, "/"),
            },
          ]
        : [],
    );
  const failed = failures?.data.filter((run) => !run.dry_run) ?? [];
  const failing = [...new Set(failed.flatMap((run) => run.pipeline_id ?? []))].map((id) => {
    const runs = failed.filter((run) => run.pipeline_id === id);
    const state = `${runs.length}${failures?.cursor ? "+" : ""} failed`;
    const cause = [runs[0]?.step && `Step ${runs[0].step}`, runs[0]?.reason]
      .filter(Boolean)
      .join(": ");
    return {
      subject: id,
      pipelineId: id,
      state,
      cause,
      link: url`#/runs?status=failed&pipeline_id=${id}`,
    };
  });
  const refusing = Object.entries(status?.pipelines ?? {}).flatMap(([id, { refused }]) =>
    refused
      ? [
          {
            subject: id,
            pipelineId: id,
            state: "refused",
            cause: `${plural(refused, "event")} refused since the start. The broker's log names the limit.`,
            link: url`#/pipelines/${id}`,
          },
        ]
      : [],
  );
  const nodes =
    status?.nodes.flatMap(({ node, problem }) =>
      problem ? [{ subject: node, state: "failed", cause: problem }] : [],
    ) ?? [];
  return [
    ...nodes,
    ...broken("connections", connections),
    ...broken("tools", tools),
    ...failing,
    ...refusing,
  ];
}
