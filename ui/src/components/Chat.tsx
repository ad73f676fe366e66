import { useEffect, useRef, useState } from "preact/hooks";
import { useAction } from "../lib/hooks";
import type { Message } from "../lib/types";
import { Alert } from "./basics";
import { Conversation } from "./Conversation";

/** `ask` calls `show` with the whole answer so far, as often as it grows. */
export function Chat({
  ask,
}: {
  ask: (text: string, show: (answer: string) => void) => Promise<void>;
}) {
  const [messages, setMessages] = useState<Message[]>([]);
  const [draft, setDraft] = useState("");
  const { busy, problem, run } = useAction();
  const log = useRef<HTMLDivElement>(null);
  useEffect(() => log.current?.scrollTo(0, log.current.scrollHeight), [messages]);
  const send = (event: Event) => {
    event.preventDefault();
    if (busy || !draft.trim()) return;
    const said = [...messages, { role: "user", content: draft }];
    setMessages(said);
    setDraft("");
    run(() =>
      ask(draft, (content) =>
        setMessages(content ? [...said, { role: "assistant", content }] : said),
      ),
    );
  };
  return (
    <form class="stack" onSubmit={send}>
      <div class="chat-log" role="log" ref={log}>
        <Conversation messages={messages} />
        {busy && <p class="muted">Answering…</p>}
      </div>
      <Alert problem={problem} />
      <div class="row">
        <input
          aria-label="Message"
          placeholder="Say something"
          value={draft}
          onInput={(event) => setDraft(event.currentTarget.value)}
        />
        <button class="primary" disabled={busy}>
          Send
        </button>
      </div>
    </form>
  );
}
