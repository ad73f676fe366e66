import { diffLines } from "diff";
import { isDoc, type Doc } from "../lib/json";

const FIRST = ["pipeline_id", "id", "type"];
const CONTEXT_LINES = 6;

/** The order of an object's fields means nothing, so it must not show as a change. */
function canonical(document: Doc) {
  const rank = (name: string) => (FIRST.includes(name) ? ` ${name}` : name);
  const sorted = (_: string, value: unknown) =>
    isDoc(value)
      ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (rank(a) < rank(b) ? -1 : 1)))
      : value;
  return JSON.stringify(document, sorted, 2);
}

export function Diff({ from, to }: { from: Doc; to: Doc }) {
  const parts = diffLines(canonical(from), canonical(to));
  return (
    <pre class="diff">
      {parts.map(({ added, removed, value }, at) => {
        const lines = value.trimEnd().split("\n");
        const marked = (sign: string) => lines.map((line) => `${sign} ${line}`).join("\n");
        if (added) return <ins key={at}>{marked("+")}</ins>;
        if (removed) return <del key={at}>{marked("−")}</del>;
        const hidden = lines.length - 2 * CONTEXT_LINES;
        if (parts.length > 1 && hidden > 1)
          lines.splice(CONTEXT_LINES, hidden, `⋯ ${hidden} unchanged lines`);
        return <span key={at}>{marked(" ")}</span>;
      })}
    </pre>
  );
}
