import { useState } from "preact/hooks";
import { toProblem } from "../../lib/api";
import { isDoc, parse, parseOr, pretty, same, type Json } from "../../lib/json";
import { TextInput, type Labelled } from "./TextInput";

interface Props extends Labelled {
  value: Json | undefined;
  onChange: (value: Json | undefined) => void;
  /** `any` takes text that does not look like JSON as a string. */
  expects: "any" | "number" | "object";
  placeholder?: string;
}

const looksLikeJson = (text: string) => /^\s*["{[]/.test(text);

function read(text: string, expects: Props["expects"]): Json | undefined {
  if (expects === "object") {
    const value = parse(text);
    if (isDoc(value)) return value;
    throw new Error("Write a JSON object.");
  }
  if (!text.trim()) return undefined;
  if (expects === "any") return looksLikeJson(text) ? parse(text) : parseOr(text);
  const number = parseOr(text);
  if (typeof number === "number" || JSON.isRawJSON(number)) return number;
  throw new Error("Write a number.");
}

/** Keeps the text as it is typed, and reports each value that it spells. */
export function JsonInput({ value, onChange, expects, ...attributes }: Props) {
  const [last, setTyped] = useState<{
    text: string;
    value: Json | undefined;
    objection?: string;
  }>();
  const typed = last && same(last.value, value) ? last : undefined;
  const type = (text: string) => {
    try {
      const value = read(text, expects);
      setTyped({ text, value });
      onChange(value);
    } catch (error) {
      setTyped({ text, value, objection: toProblem(error).message });
    }
  };
  return (
    <>
      <TextInput
        {...attributes}
        class="code"
        rows={expects === "number" ? undefined : 2}
        value={typed?.text ?? pretty(value)}
        objection={typed?.objection}
        onChange={type}
      />
      {typed?.objection && <p class="field-error">{typed.objection}</p>}
    </>
  );
}
