import { useState } from "preact/hooks";
import { same, text, type Doc, type Json } from "../../lib/json";
import { IconButton } from "../Icon";
import { TextInput } from "./TextInput";

type Row = [string, Json | undefined];

const toDoc = (rows: Row[]): Doc => Object.fromEntries(rows.filter(([name]) => name));

/** Names with a text each, such as headers. */
export function Pairs({
  title,
  value,
  onChange,
}: {
  title: string;
  value: Doc;
  onChange: (value: Doc) => void;
}) {
  const [typed, setTyped] = useState<Row[]>();
  const rows = typed && same(toDoc(typed), value) ? typed : Object.entries(value);
  const change = (rows: Row[]) => {
    setTyped(rows);
    onChange(toDoc(rows));
  };
  return (
    <>
      {rows.map(([name, item], at) => (
        <div class="row" key={at}>
          <TextInput
            aria-label={`${title}: name ${at + 1}`}
            placeholder="Name"
            value={name}
            objection={
              name && rows.findIndex(([other]) => other === name) < at
                ? "This name is used twice."
                : ""
            }
            onChange={(name) => change(rows.with(at, [name, item]))}
          />
          <TextInput
            aria-label={`${title}: value ${at + 1}`}
            placeholder="Value"
            value={text(item)}
            onChange={(item) => change(rows.with(at, [name, item]))}
          />
          <IconButton
            icon="close"
            title={`Remove ${name}`}
            onClick={() => change(rows.toSpliced(at, 1))}
          />
        </div>
      ))}
      <button
        type="button"
        class="small"
        aria-label={`Add to ${title}`}
        onClick={() => change([...rows, ["", ""]])}
      >
        Add
      </button>
    </>
  );
}
