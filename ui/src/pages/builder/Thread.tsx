import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { Alert, Prose, Value } from "../../components/basics";
import { Icon } from "../../components/Icon";
import type { Visitor } from "../../demos/Demo";
import { parseOr } from "../../lib/json";
import type { Conversation } from "./conversation";
import { splitFences, subjectOf, type Action, type Entry } from "./transcript";

const IDEAS = [
  {
    icon: "trigger",
    title: "Warn of a warm freezer",
    request:
      "When a freezer reports more than -15 °C, publish an alert with its id and temperature.",
  },
  {
    icon: "llm_loop",
    title: "Triage machine faults",
    request:
      "Have a model rate each fault report from a machine as routine or urgent, and notify maintenance of the urgent ones.",
  },
  {
    icon: "image",
    title: "Inspect boxes by camera",
    request:
      "When a box leaves a conveyor, ask its camera for a photo, have a model approve or reject it, and record the verdict in PostgreSQL.",
  },
];

const VERBS: Record<string, [doing: string, done: string, refused: string]> = {
  query: ["Looking at", "Looked at", "Could not look at"],
  create: ["Creating", "Created", "Could not create"],
  update: ["Changing", "Changed", "Could not change"],
  delete: ["Deleting", "Deleted", "Could not delete"],
};

interface Props {
  conversation: Conversation;
  visitor: Visitor;
  isActive: boolean;
}

export function Thread({ conversation, visitor, isActive }: Props) {
  const { entries, busy, problem, ask, stop, forget } = conversation;
  const [draft, setDraft] = useState("");
  const [isDue, setDue] = useState(false);
  const [log, input] = [useRef<HTMLDivElement>(null), useRef<HTMLTextAreaElement>(null)];
  const isAtEnd = useRef(true);
  const canAsk = visitor.is_administrator && isActive && !busy && !!(entries ?? problem);
  useLayoutEffect(() => {
    if (isAtEnd.current && entries?.length) log.current?.scrollTo(0, log.current.scrollHeight);
  }, [entries, busy, problem]);
  // What is sent during an answer goes when that has ended.
  useEffect(() => {
    if (!isDue || !canAsk) return;
    isAtEnd.current = true;
    ask(draft.trim());
    setDraft("");
    setDue(false);
  }, [isDue, canAsk]);
  const type = (text: string) => {
    setDraft(text);
    setDue(false);
  };
  const send = (event: Event) => {
    event.preventDefault();
    setDue(!!draft.trim());
  };
  const suggest = (request: string) => {
    type(request);
    input.current?.focus();
  };
  return (
    <section class="card pane" aria-label="Conversation">
      <div class="panel-head">
        <h2>Conversation</h2>
        <span class="muted">{visitor.name}</span>
        <div class="actions">
          <button disabled={!canAsk || !entries?.length} onClick={forget}>
            Start over
          </button>
        </div>
      </div>
      <div
        class="thread"
        role="log"
        aria-busy={busy}
        tabindex={0}
        ref={log}
        onScroll={({ currentTarget: it }) =>
          (isAtEnd.current = it.scrollHeight - it.scrollTop - it.clientHeight < 40)
        }
      >
        {entries?.length === 0 && <Welcome onPick={suggest} />}
        {entries?.map((entry, at) => (
          <Said key={at} entry={entry} busy={busy} />
        ))}
        {busy && (
          <p class="row muted">
            <span class="spinner" /> {entries ? "Working…" : "Loading…"}
            {isDue && " Your message goes next."}
          </p>
        )}
        <Alert problem={problem} />
      </div>
      <form class="composer" onSubmit={send}>
        <textarea
          ref={input}
          aria-label="Message"
          rows={2}
          disabled={!visitor.is_administrator}
          placeholder={
            visitor.is_administrator
              ? "Describe a workflow, or a change to the draft"
              : "Only an administrator can build pipelines"
          }
          value={draft}
          onInput={(event) => type(event.currentTarget.value)}
          onKeyDown={(event) =>
            event.key === "Enter" && !event.shiftKey && !event.isComposing && send(event)
          }
        />
        {stop ? (
          <button key="stop" type="button" onClick={stop}>
            Stop
          </button>
        ) : (
          <button key="send" class="primary" disabled={!canAsk}>
            Send
          </button>
        )}
      </form>
    </section>
  );
}

function Welcome({ onPick }: { onPick: (request: string) => void }) {
  return (
    <div class="welcome stack">
      <h3>What should happen, and when?</h3>
      <p class="muted">Say it in your own words, or start from one of these.</p>
      {IDEAS.map(({ icon, title, request }) => (
        <button type="button" class="tile" key={title} onClick={() => onPick(request)}>
          <span class="step-icon" data-type={icon === "image" ? "call_tool" : icon}>
            <Icon name={icon} />
          </span>
          <span>
            <b>{title}</b>
            <small>{request}</small>
          </span>
        </button>
      ))}
    </div>
  );
}

function Said({ entry, busy }: { entry: Entry; busy: boolean }) {
  switch (entry.kind) {
    case "request":
      return <p class="request">{entry.text}</p>;
    case "answer":
      return <Answer text={entry.text} />;
    case "failure":
      return <Alert problem={entry.text} />;
    case "action":
      return <Deed action={entry} busy={busy} />;
  }
}

/** Of Markdown, only code and bold are drawn. The rest stays text. */
function Answer({ text }: { text: string }) {
  const prose = (part: string) =>
    part.split(/\*\*(.+?)\*\*/).map((words, at) =>
      at % 2 ? (
        <b key={at}>
          <Prose text={words} />
        </b>
      ) : (
        <Prose key={at} text={words} />
      ),
    );
  return (
    <div class="answer">
      {splitFences(text).map(
        (part, at) =>
          part.trim() &&
          (at % 2 ? <pre key={at}>{part.trim()}</pre> : <p key={at}>{prose(part.trim())}</p>),
      )}
    </div>
  );
}

function Deed({ action, busy }: { action: Action; busy: boolean }) {
  const { operation, args, outcome } = action;
  const [, verb = "", noun = ""] = /^(query|create|update|delete)_(.*)/.exec(operation) ?? [];
  const stage = outcome ? (outcome.is_error ? 2 : 1) : busy ? 0 : 2;
  const subject = subjectOf(action);
  return (
    <details class={`deed ${["info", "good", "warn"][stage]}`}>
      <summary>
        {stage ? <Icon name={stage === 1 ? "check" : "close"} /> : <span class="spinner" />}
        {verb
          ? `${VERBS[verb]?.[stage]} the ${subject ? noun.replace(/s$/, "") : noun}`
          : operation}
        {subject && <code>{subject}</code>}
      </summary>
      <div class="stack">
        <Value title="Arguments" value={args} />
        {outcome && <Value title="Result" value={parseOr(outcome.content)} />}
      </div>
    </details>
  );
}
