import { asDoc, asList, getAt, same, text, type Doc, type Path } from "../lib/json";
import { describeStep, describeTrigger, lanes } from "../lib/steps";
import { Badge } from "./basics";
import { Icon, IconButton } from "./Icon";

interface Props {
  pipeline: Doc;
  /** The path of a step, or the empty path for the trigger. */
  selected?: Path;
  onSelect?: (path: Path) => void;
  /** With it, there is a button wherever a step can be added. */
  onInsert?: (path: Path) => void;
  /** How each step of a run went, by its id. */
  statuses?: Map<string, string>;
}

/** A pipeline, drawn from top to bottom. */
export function Flow(props: Props) {
  const { pipeline, onInsert } = props;
  return (
    <div class="flow">
      <div class="lane">
        <Node
          {...props}
          path={[]}
          type="trigger"
          title="Trigger"
          detail={describeTrigger(pipeline) || "Choose a topic"}
          when={text(asDoc(pipeline.trigger).when)}
        />
        <Steps {...props} list={["steps"]} />
        <span class="terminal">End</span>
        {(onInsert || asList(pipeline.on_failure).length > 0) && (
          <div class="lane on-failure">
            <span class="terminal">If the run fails</span>
            <Steps {...props} list={["on_failure"]} />
          </div>
        )}
      </div>
    </div>
  );
}

function Steps(props: Props & { list: Path }) {
  const { pipeline, list, onInsert } = props;
  const steps = asList(getAt(pipeline, list)).map(asDoc);
  const link = (at: number) => (
    <div class="link">
      {onInsert && (
        <IconButton icon="plus" title="Add a step" onClick={() => onInsert([...list, at])} />
      )}
    </div>
  );
  return (
    <>
      {steps.map((step, at) => (
        <>
          {link(at)}
          <Node
            {...props}
            path={[...list, at]}
            type={text(step.type)}
            title={text(step.id)}
            detail={describeStep(step)}
            when={text(step.when)}
          />
          {lanes(step).length > 0 && (
            <div class="lanes">
              {lanes(step).map(({ title, path }, lane) => (
                <div class="lane" key={lane}>
                  <span class="terminal" title={title}>
                    {title}
                  </span>
                  <Steps {...props} list={[...list, at, ...path]} />
                </div>
              ))}
            </div>
          )}
        </>
      ))}
      {link(steps.length)}
    </>
  );
}

function Node(
  props: Props & { path: Path; type: string; title: string; detail: string; when?: string },
) {
  const { path, type, title, detail, when, onSelect } = props;
  const status = path.length ? props.statuses?.get(title) : undefined;
  return (
    <button
      type="button"
      class="node"
      disabled={!onSelect}
      aria-current={same(path, props.selected)}
      onClick={() => onSelect?.(path)}
    >
      <StepIcon type={type} />
      <span>
        <b>{title}</b>
        {(detail || !when) && <small title={detail}>{detail || type}</small>}
        {when && (
          <small title={when}>
            {!detail && type} when {when}
          </small>
        )}
      </span>
      {status && <Badge status={status} />}
    </button>
  );
}

export const StepIcon = ({ type }: { type: string }) => (
  <span class="step-icon" data-type={type}>
    <Icon name={type} />
  </span>
);
