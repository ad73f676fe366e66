import { useEffect, useRef, useState } from "preact/hooks";
import { Prose } from "../../../components/basics";
import { StepIcon } from "../../../components/Flow";
import { Fields } from "../../../components/form/Fields";
import { blank, example } from "../../../components/form/schema";
import { TypePicker } from "../../../components/form/TypePicker";
import { IconButton } from "../../../components/Icon";
import { useGet } from "../../../lib/hooks";
import {
  asDoc,
  asList,
  fieldName,
  getAt,
  setAt,
  text,
  type Doc,
  type Json,
  type Path,
} from "../../../lib/json";
import { allSteps } from "../../../lib/steps";
import type { Schema, Schemas } from "../../../lib/types";
import { pathOfTool } from "../definitions/kinds";

/** A step, the place for a new one, or with the empty path the pipeline itself. */
export interface Focus {
  path: Path;
  isNew?: boolean;
}

interface Props {
  pipeline: Doc;
  schemas: Schemas;
  /** As `type@id`. */
  tools?: string[];
  focus: Focus;
  isStored: boolean;
  onChange: (pipeline: Doc) => void;
  onFocus: (focus: Focus) => void;
}

/** The form beside the flow. */
export function Inspector({ pipeline, schemas, tools, focus, isStored, onChange, onFocus }: Props) {
  const { path, isNew } = focus;
  const [list, at] = [path.slice(0, -1), Number(path.at(-1))];
  const siblings = asList(getAt(pipeline, list));
  const heading = useRef<HTMLHeadingElement>(null);
  useEffect(() => heading.current?.focus(), [focus]);
  // A step without arguments gets an example of them when its tool is picked.
  const [picked, setPicked] = useState<string>();
  const parameters = useGet<Schema>(picked ? `${pathOfTool(picked)}/arguments` : null).data;
  useEffect(() => {
    if (!parameters) return;
    const step = asDoc(siblings[at]);
    if (step.tool === picked && step.args === undefined)
      onChange(setAt(pipeline, [...path, "args"], example(parameters)));
    setPicked(undefined);
  }, [parameters]);
  const rearrange = (steps: Json[], focused: Path) => {
    onChange(setAt(pipeline, list, steps));
    onFocus({ path: focused });
  };

  if (isNew) {
    const insert = (type: string, schema: Schema) => {
      const taken = new Set(allSteps(pipeline).map(({ step }) => step.id));
      let number = 1;
      while (taken.has(`${type}_${number}`)) number++;
      rearrange(
        siblings.toSpliced(at, 0, { id: `${type}_${number}`, ...asDoc(blank(schema)) }),
        path,
      );
    };
    return (
      <>
        <h2 ref={heading} tabIndex={-1}>
          Add a step
        </h2>
        <TypePicker types={Object.entries(schemas.steps)} onPick={insert} />
      </>
    );
  }

  if (!path.length || !siblings[at]) {
    const omit = ["active", "version", ...(isStored ? ["pipeline_id"] : [])];
    return (
      <>
        <h2>Trigger and settings</h2>
        <Fields
          key="pipeline"
          schema={schemas.pipeline}
          value={pipeline}
          path={[]}
          omit={omit}
          onChange={onChange}
        />
      </>
    );
  }

  const step = asDoc(siblings[at]);
  const type = text(step.type);
  const schema = schemas.steps[type] ?? {};
  const move = (to: number) =>
    rearrange(siblings.toSpliced(at, 1).toSpliced(to, 0, step), [...list, to]);
  const change = (next: Doc) => {
    if (next.tool !== step.tool) setPicked(tools?.find((tool) => tool === next.tool));
    onChange(setAt(pipeline, path, next));
  };
  return (
    <>
      <div class="row">
        <StepIcon type={type} />
        <h2 ref={heading} tabIndex={-1}>
          {type}
        </h2>
        <div class="actions">
          <IconButton icon="up" title="Move up" disabled={at === 0} onClick={() => move(at - 1)} />
          <IconButton
            icon="down"
            title="Move down"
            disabled={at === siblings.length - 1}
            onClick={() => move(at + 1)}
          />
          <button
            type="button"
            class="small danger"
            onClick={() => rearrange(siblings.toSpliced(at, 1), [])}
          >
            Remove step
          </button>
        </div>
      </div>
      <p class="muted">
        <Prose text={schema.description} />
      </p>
      <Fields
        key={fieldName(path)}
        schema={schema}
        value={step}
        path={path}
        omit={["type"]}
        onChange={change}
      />
    </>
  );
}
