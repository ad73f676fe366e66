/** What a JSON Schema means for a form. */

import { asList, isDoc, type Doc, type Json } from "../../lib/json";
import type { Schema } from "../../lib/types";

/** Lists of steps are edited in the flow. */
export const holdsSteps = (schema: Schema) => schema.items?.$ref === "#/$defs/step";

/** The alternative that `value` is written in. Without one, the value is edited as JSON. */
export function narrow(schema: Schema, value: Json | undefined): Schema {
  const alternatives = schema.anyOf ?? schema.oneOf;
  if (!alternatives) return schema;
  if (alternatives.every((it) => it.enum))
    return { ...schema, enum: alternatives.flatMap((it) => asList(it.enum)) };
  const type = Array.isArray(value) ? "array" : isDoc(value) ? "object" : typeof value;
  const fitting =
    value === undefined ? alternatives.slice(0, 1) : alternatives.filter((it) => it.type === type);
  return fitting.length === 1 && fitting[0]?.type !== "boolean"
    ? { ...fitting[0], ...schema }
    : schema;
}

/** The value to start from. */
export function blank(schema: Schema): Json {
  if (schema.type === "array") return [];
  if (schema.type === "string") return schema.enum?.[0] ?? "";
  const fields: Doc = {};
  for (const name of schema.required ?? []) {
    const field = schema.properties?.[name] ?? {};
    if (field.type === "array" || field.properties || field.enum?.length === 1)
      fields[name] = blank(field);
  }
  return fields;
}

/** Some value that fits, as an example to edit. It has the required fields, or else all. */
export function example(schema: Schema): Json {
  const samples: Doc = { string: "", number: 0, integer: 0, boolean: false, array: [] };
  const isNeeded = ([name]: [string, Schema]) =>
    !schema.required?.length || schema.required.includes(name);
  const fields = Object.entries(schema.properties ?? {})
    .filter(isNeeded)
    .map(([name, field]) => [name, example(field)] as const);
  return (
    schema.default ?? schema.enum?.[0] ?? samples[String(schema.type)] ?? Object.fromEntries(fields)
  );
}
