import { useContext } from "preact/hooks";
import { text, type Json } from "../../lib/json";
import type { Schema } from "../../lib/types";
import { FormHints } from "./Form";
import { JsonInput } from "./JsonInput";
import { TextInput, type Labelled } from "./TextInput";

const LONG_TEXTS = ["instructions", "query"];

interface Props extends Labelled {
  name: string;
  schema: Schema;
  value: Json | undefined;
  onChange: (value: Json | undefined) => void;
}

/** The one control that edits a value. Emptying it leaves the field out. */
export function Control({ name, schema, value, onChange, ...labelled }: Props) {
  const { choices } = useContext(FormHints);
  const placeholder = text(schema.default);
  const options = schema.enum ?? (schema.type === "boolean" ? [true, false] : undefined);
  if (options) {
    const all = value === undefined || options.includes(value) ? options : [...options, value];
    return (
      <select
        {...labelled}
        value={text(value)}
        onChange={(event) => onChange(all.find((it) => text(it) === event.currentTarget.value))}
      >
        <option value="">{placeholder ? `Default (${placeholder})` : "Not set"}</option>
        {all.map((it) => (
          <option key={text(it)} value={text(it)}>
            {text(it)}
          </option>
        ))}
      </select>
    );
  }
  if (schema.type === "string" && typeof (value ?? "") === "string") {
    const rows = LONG_TEXTS.includes(name) || text(value).includes("\n") ? 4 : undefined;
    const isSecret = name === "password" && !text(value).startsWith("file://");
    return (
      <TextInput
        {...labelled}
        {...{ placeholder, rows, isSecret }}
        choices={choices?.[name]}
        value={text(value)}
        onChange={(text) => onChange(text || undefined)}
      />
    );
  }
  const isNumber = schema.type === "integer" || schema.type === "number";
  return (
    <JsonInput
      {...labelled}
      expects={isNumber ? "number" : "any"}
      placeholder={placeholder || (isNumber ? "" : "JSON")}
      value={value}
      onChange={onChange}
    />
  );
}
