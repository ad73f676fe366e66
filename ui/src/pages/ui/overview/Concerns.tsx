import type { ComponentChildren } from "preact";
import { matches } from "../../../components/basics";
import { usePaging } from "../../../components/Table";
import { url } from "../../../lib/api";
import { count, plural } from "../../../lib/format";
import { useGet } from "../../../lib/hooks";
import type { Activity, Page, RunSummary, Status, Statuses } from "../../../lib/types";
import { pathOfTool } from "../definitions/kinds";
import { chartOf } from "./Charts";

/** Something unhealthy, with its cause. */
interface Concern {
  subject: string;
  state: string;
  cause: ComponentChildren;
  link?: string;
}

interface Props {
  search: string;
  pipelineIds: string[];
  status?: Status;
  activity?: Activity;
}

export function Concerns({ search, pipelineIds, status, activity }: Props) {
  const connections = useGet<Statuses>("/connections/statuses", 15_000).data;
  const tools = useGet<Statuses>("/tools/statuses", 15_000).data;
  const { shown, pager } = usePaging<Concern>(
    [
      ...(status?.nodes ?? []).flatMap(({ node, problem }) =>
        problem ? [{ subject: node, state: "failed", cause: problem }] : [],
      ),
      ...broken((id) => url`/connections/${id}`, connections),
      ...broken(pathOfTool, tools),
      ...pipelineIds.flatMap((id) => refusing(id, status?.pipelines[id]?.refused)),
      ...pipelineIds.flatMap((id) => failing(id, chartOf(activity, id)?.total.failures)),
    ].filter(({ subject }) => matches(search, subject)),
    5,
  );
  if (!shown.length) return null;
  return (
    <section class="card padded stack concerns">
      <h2>Needs attention</h2>
      {shown.map(({ subject, state, cause, link }) => (
        <p key={link ?? subject}>
          <a href={link}>{subject}</a>
          <span class="badge bad">{state}</span>
          <span class="clamp">{cause}</span>
        </p>
      ))}
      {pager}
    </section>
  );
}

function broken(pathOf: (name: string) => string, statuses: Statuses = {}): Concern[] {
  return Object.entries(statuses).flatMap(([name, { status, error }]) => {
    const link = `#${pathOf(name)}`;
    return error && status !== "stopped"
      ? { subject: name, state: status, cause: error, link }
      : [];
  });
}

function refusing(id: string, events?: number): Concern[] {
  if (!events) return [];
  const cause = `${plural(events, "event")} refused since the start. The broker's log names the limit.`;
  return [{ subject: id, state: "refused", cause, link: url`#/pipelines/${id}` }];
}

function failing(id: string, runs?: number): Concern[] {
  if (!runs) return [];
  const path = url`/runs?status=failed&pipeline_id=${id}`;
  const cause = <LatestFailure path={path} />;
  return [{ subject: id, state: `${count(runs)} failed`, cause, link: `#${path}` }];
}

function LatestFailure({ path }: { path: string }) {
  const runs = useGet<Page<RunSummary>>(`${path}&limit=10`, 15_000).data?.data;
  const run = runs?.find((it) => !it.dry_run);
  if (!run) return <>{runs && "The history has no record of the cause."}</>;
  return <>{run.step ? `Step ${run.step}: ${run.reason}` : run.reason}</>;
}
