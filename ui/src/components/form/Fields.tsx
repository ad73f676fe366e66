/** Forms made from JSON Schema. Only the field that a user edits changes; all else is kept as it came. */

import type { ComponentChildren } from "preact";
import { useContext, useId, useState } from "preact/hooks";
import { duration, label, plural } from "../../lib/format";
import {
  asDoc,
  asList,
  fieldName,
  isDoc,
  isWithin,
  same,
  setAt,
  type Doc,
  type Json,
  type Path,
} from "../../lib/json";
import type { Schema } from "../../lib/types";
import { Prose } from "../basics";
import { IconButton } from "../Icon";
import { Control } from "./Control";
import { FormHints } from "./Form";
import { Pairs } from "./Pairs";
import { blank, holdsSteps, narrow } from "./schema";

/** Optional fields that most users want, and so are not folded away. */
const PROMINENT = [
  "args",
  "input",
  "tools",
  "result_path",
  "topic",
  "cron",
  "when",
  "event",
  "path",
  "duration_ms",
  "password",
  "enable",
  "headers",
  "method",
];

interface Props<T> {
  schema: Schema;
  value: T;
  path: Path;
  onChange: (value: T) => void;
}

export function Fields({
  schema,
  value,
  path,
  onChange,
  omit = [],
}: Props<Doc> & { omit?: string[] }) {
  const { problem } = useContext(FormHints);
  const [opened] = useState(value);
  const fields = Object.entries(schema.properties ?? {}).filter(
    ([name, field]) => !omit.includes(name) && !holdsSteps(field),
  );
  const isRequired = (name: string) => schema.required?.includes(name) ?? false;
  const isUpFront = ([name, field]: [string, Schema]) =>
    fields.length <= 2 ||
    isRequired(name) ||
    PROMINENT.includes(name) ||
    (name === "desc" && !path.length) ||
    (opened[name] !== undefined && !same(opened[name], field.default));
  const show = ([name, field]: [string, Schema]) => (
    <Field
      key={name}
      name={name}
      isRequired={isRequired(name)}
      schema={field}
      path={[...path, name]}
      value={value[name]}
      onChange={(next) => onChange(setAt(value, [name], next))}
    />
  );
  const folded = fields.filter((field) => !isUpFront(field));
  return (
    <div class="stack">
      {fields.filter(isUpFront).map(show)}
      {folded.length > 0 && (
        <details
          open={folded.some(([name]) => isWithin(problem?.field, [...path, name])) || undefined}
        >
          <summary>More options</summary>
          <div class="stack">{folded.map(show)}</div>
        </details>
      )}
    </div>
  );
}

function Field(props: Props<Json | undefined> & { name: string; isRequired: boolean }) {
  const { name, isRequired, value, path, onChange } = props;
  const { problem } = useContext(FormHints);
  const id = useId();
  const schema = narrow(props.schema, value);
  const title = label(name);
  const group = groupOf({ ...props, schema });
  const isBlamed =
    group && schema.properties
      ? problem?.field === fieldName(path)
      : isWithin(problem?.field, path);
  const readable =
    name.endsWith("_ms") && typeof value === "number" && value >= 1000 && `${duration(value)}. `;
  const notes = (
    <div id={`${id}-notes`} class="notes">
      {isBlamed && (
        <p class="field-error">{problem?.message.replace(`${fieldName(path)}: `, "")}</p>
      )}
      <small>
        {readable}
        <Prose text={schema.description} />
      </small>
    </div>
  );
  if (group)
    return (
      <fieldset class="field">
        <legend class={isRequired ? "required" : ""}>{title}</legend>
        {notes}
        {group}
      </fieldset>
    );

  const labelled = { id, "aria-describedby": `${id}-notes`, "aria-invalid": isBlamed };
  if (schema.type === "boolean" && schema.default !== undefined) {
    return (
      <div class="field">
        <label>
          <input
            {...labelled}
            type="checkbox"
            checked={(value ?? schema.default) === true}
            onChange={(event) => onChange(event.currentTarget.checked)}
          />{" "}
          {title}
        </label>
        {notes}
      </div>
    );
  }
  return (
    <div class="field">
      <label for={id} class={isRequired ? "required" : ""}>
        {title}
      </label>
      <Control {...labelled} name={name} schema={schema} value={value} onChange={onChange} />
      {notes}
    </div>
  );
}

/** The controls of a field that has several, or nothing. */
function groupOf(
  props: Props<Json | undefined> & { name: string; isRequired: boolean },
): ComponentChildren {
  const { name, isRequired, schema, value, path, onChange } = props;
  const title = label(name);
  if (schema.type === "array" && schema.items && Array.isArray(value ?? [])) {
    return (
      <Items
        name={name}
        schema={schema.items}
        value={asList(value)}
        path={path}
        onChange={onChange}
      />
    );
  }
  if (!isDoc(value ?? {})) return;
  const values = schema.additionalProperties;
  if (name === "headers" || (typeof values === "object" && values.type === "string")) {
    return <Pairs title={title} value={asDoc(value)} onChange={onChange} />;
  }
  if (!schema.properties) return;
  const isAlwaysThere = isRequired || schema.default !== undefined;
  if (value === undefined && !isAlwaysThere) {
    return (
      <button
        type="button"
        class="small"
        aria-label={`Set up ${title}`}
        onClick={() => onChange(blank(schema))}
      >
        Set up
      </button>
    );
  }
  return (
    <div class="nested stack">
      <Fields schema={schema} value={asDoc(value)} path={path} onChange={onChange} />
      {!isAlwaysThere && (
        <button
          type="button"
          class="small"
          aria-label={`Remove ${title}`}
          onClick={() => onChange(undefined)}
        >
          Remove
        </button>
      )}
    </div>
  );
}

function Items({ name, schema, value, path, onChange }: Props<Json[]> & { name: string }) {
  return (
    <>
      {value.map((item, at) => {
        const title = `${label(name)} ${at + 1}`;
        const change = (next: Json | undefined) => onChange(value.with(at, next ?? blank(schema)));
        return (
          <div class="row item" key={at}>
            {holdsSteps(schema) ? (
              <p>
                Branch {at + 1}: {plural(asList(item).length, "step")}
              </p>
            ) : schema.properties ? (
              <div class="nested">
                <Fields
                  schema={schema}
                  value={asDoc(item)}
                  path={[...path, at]}
                  onChange={change}
                />
              </div>
            ) : (
              <div>
                <Control
                  aria-label={title}
                  name={name}
                  schema={schema}
                  value={item}
                  onChange={change}
                />
              </div>
            )}
            <IconButton
              icon="close"
              title={`Remove ${title}`}
              onClick={() => onChange(value.toSpliced(at, 1))}
            />
          </div>
        );
      })}
      <button
        type="button"
        class="small"
        aria-label={`Add to ${label(name)}`}
        onClick={() => onChange([...value, blank(schema)])}
      >
        Add
      </button>
    </>
  );
}
