import { useContext, useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { FormHints } from "./Form";

export interface Labelled {
  id?: string;
  "aria-label"?: string;
  "aria-describedby"?: string;
  "aria-invalid"?: boolean;
}

interface Props extends Labelled {
  value: string;
  onChange: (text: string) => void;
  /** With it the text can have several lines, and shows at least this many. */
  rows?: number;
  class?: string;
  placeholder?: string;
  isSecret?: boolean;
  choices?: string[];
  /** Keeps the form from being sent. */
  objection?: string;
}

/** What can stand for the text before the caret, and where that text starts. */
function complete(before: string, paths: string[], choices?: string[]) {
  if (choices)
    return {
      start: 0,
      options: choices.filter(
        (it) => it !== before && it.toLowerCase().includes(before.toLowerCase()),
      ),
    };
  const found = /\$[.{][\w.]*$/.exec(before);
  if (!found) return { start: 0, options: [] };
  const spelled = found[0].startsWith("${") ? paths.map((path) => `\${${path.slice(2)}}`) : paths;
  return {
    start: found.index,
    options: spelled.filter((it) => it !== found[0] && it.startsWith(found[0])),
  };
}

/** A text box that completes `$.` paths, or else its `choices`. */
export function TextInput({
  value,
  onChange,
  rows,
  isSecret,
  choices,
  objection = "",
  ...attributes
}: Props) {
  const { paths = [] } = useContext(FormHints);
  const box = useRef<HTMLInputElement & HTMLTextAreaElement>(null);
  const caretToRestore = useRef<number | null>(null);
  const [caret, setCaret] = useState<number | null>(null);
  const [active, setActive] = useState(0);
  const listId = useId();
  const { start, options } =
    caret === null ? { start: 0, options: [] } : complete(value.slice(0, caret), paths, choices);
  const offered = options.slice(0, 8);

  useLayoutEffect(() => {
    box.current?.setCustomValidity(objection);
    if (caretToRestore.current !== null)
      box.current?.setSelectionRange(caretToRestore.current, caretToRestore.current);
    caretToRestore.current = null;
  });

  const accept = (option: string) => {
    const rest = choices ? "" : value.slice(caret ?? 0);
    onChange(
      value.slice(0, start) + option + (option.endsWith("}") ? rest.replace(/^\}/, "") : rest),
    );
    caretToRestore.current = start + option.length;
    setCaret(null);
  };
  const onKeyDown = (event: KeyboardEvent) => {
    const option = offered[active];
    if (option === undefined) return;
    if (event.key === "ArrowDown") setActive((active + 1) % offered.length);
    else if (event.key === "ArrowUp") setActive((active + offered.length - 1) % offered.length);
    else if (event.key === "Enter") accept(option);
    else if (event.key === "Escape") setCaret(null);
    else return void (event.key.startsWith("Arrow") && setCaret(null));
    event.preventDefault();
  };
  const shared = {
    ...attributes,
    ref: box,
    value,
    spellcheck: false,
    "aria-controls": offered.length ? listId : undefined,
    "aria-activedescendant": offered.length ? `${listId}-${active}` : undefined,
    onKeyDown,
    onFocus: () => setCaret(choices && !value ? 0 : null),
    onBlur: () => setCaret(null),
    onInput: () => {
      onChange(box.current?.value ?? "");
      setCaret(box.current?.selectionStart ?? null);
      setActive(0);
    },
  };
  return (
    <div class="completing">
      {rows ? (
        <textarea {...shared} rows={Math.min(32, Math.max(rows, value.split("\n").length))} />
      ) : isSecret ? (
        <input {...shared} type="password" autocomplete="new-password" />
      ) : (
        <input {...shared} />
      )}
      {offered.length > 0 && (
        <ul role="listbox" id={listId} onMouseDown={(event) => event.preventDefault()}>
          {offered.map((option, at) => (
            <li
              role="option"
              key={option}
              id={`${listId}-${at}`}
              aria-selected={at === active}
              onClick={() => accept(option)}
            >
              {option}
            </li>
          ))}
        </ul>
      )}
    </div>
  );
}
