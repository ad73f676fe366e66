import { parseOr } from "../lib/json";
import type { Attachment, Message } from "../lib/types";
import { Value } from "./basics";

const SPEAKERS: Record<string, string> = {
  system: "Instructions",
  user: "User",
  assistant: "Model",
  tool: "Tool result",
};

export function Conversation({ messages }: { messages: Message[] }) {
  return (
    <ol class="conversation">
      {messages.map(({ role, content, is_error, tool_calls, attachments }, at) => (
        <li key={at} data-role={role} class={is_error ? "failed" : ""}>
          <h4>{SPEAKERS[role] ?? role}</h4>
          {/^[{[]/.test(content) ? <Value value={parseOr(content)} /> : content && <p>{content}</p>}
          {tool_calls?.map((call, at) => (
            <Value key={at} title={`Calls ${call.name}`} value={parseOr(call.arguments)} />
          ))}
          <Images attachments={attachments} />
        </li>
      ))}
    </ol>
  );
}

export function Images({ attachments = [] }: { attachments?: Attachment[] }) {
  const images = attachments.filter((it) => /^image\/(png|jpeg|gif|webp)$/.test(it.mime_type));
  return (
    <>
      {images.map((it, at) => (
        <img
          key={at}
          class="attachment"
          alt={`Image ${it.id}`}
          src={`data:${it.mime_type};base64,${it.data}`}
        />
      ))}
    </>
  );
}
