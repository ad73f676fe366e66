import { useState } from "preact/hooks";
import { count, duration } from "../lib/format";
import { describeFailure, statusOf } from "../lib/runs";
import type { Run, RunStep } from "../lib/types";
import { Alert, Badge, tone, Value } from "./basics";
import { Conversation } from "./Conversation";
import { StepIcon } from "./Flow";
import { usePaging } from "./Table";

export function Timeline({ run }: { run: Run }) {
  const { shown, pager } = usePaging(run.steps, 100);
  const isExplained = run.steps.some((step) => step.error?.reason === run.reason);
  return (
    <div class="stack">
      {run.reason && !isExplained && <Alert problem={describeFailure(run)} />}
      <ol class="timeline">
        {shown.map((step) => (
          <Step key={`${step.id} ${step.branches.join()}`} step={step} run={run} />
        ))}
      </ol>
      {pager}
      {run.truncated && <p class="muted">This run is too large to show in full.</p>}
    </div>
  );
}

function Step({ step, run }: { step: RunStep; run: Run }) {
  const [choice, setChoice] = useState<boolean>();
  const isOpen =
    choice ?? (step.status === "failed" || (run.steps.length <= 8 && step.input != null));
  const whole = Math.max(1, run.duration_ms ?? Date.now() - run.started_at);
  const start = Math.min(0.98, Math.max(0, step.started_at - run.started_at) / whole);
  const length = Math.min(1 - start, (step.duration_ms ?? whole) / whole);
  const notes = [
    step.tool ?? step.model ?? step.type,
    step.usage && `${count(step.usage.total_tokens)} tokens`,
    step.attempts > 1 && `${step.attempts} attempts`,
  ];
  return (
    <li class="card">
      <button
        type="button"
        class="step-head"
        aria-expanded={isOpen}
        onClick={() => setChoice(!isOpen)}
      >
        <StepIcon type={step.type} />
        <span>
          <b>
            {step.id}
            {step.branches.map((branch) => ` [${branch}]`)}
          </b>
          <small>{notes.filter(Boolean).join(" · ")}</small>
        </span>
        <span class={`span ${tone(step.status)}`}>
          <i style={{ left: `${100 * start}%`, width: `${100 * length}%` }} />
        </span>
        <small>{duration(step.duration_ms)}</small>
        <Badge status={statusOf(step)} />
      </button>
      {isOpen && (
        <div class="stack step-body">
          {step.error && <Alert problem={describeFailure(step.error)} />}
          {step.approvals?.map((approval, at) => (
            <p key={at}>
              Approval <Badge status={approval.status} />{" "}
              {approval.decided_by && `by ${approval.decided_by}`}{" "}
              {approval.note && `“${approval.note}”`}
            </p>
          ))}
          {step.conversation ? (
            <Conversation messages={step.conversation} />
          ) : (
            <div class="pair">
              {step.input != null && <Value title="Input" value={step.input} />}
              {step.output != null && <Value title="Output" value={step.output} />}
              {(step.input ?? step.output) == null && (
                <p class="muted">It has no input or output.</p>
              )}
            </div>
          )}
        </div>
      )}
    </li>
  );
}
