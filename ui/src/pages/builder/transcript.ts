/** A model's conversation, as what the user said, what the model did and what it answered. */

import type { LiveRun } from "../../demos/follow";
import { asDoc, isDoc, parseOr, text, type Doc } from "../../lib/json";
import { describeFailure } from "../../lib/runs";
import type { Message } from "../../lib/types";

export interface Action {
  kind: "action";
  /** The meta-tool's type, without `agent__`. */
  operation: string;
  args: Doc;
  outcome?: Message;
}

export type Entry = Action | { kind: "request" | "answer" | "failure"; text: string };

/** Results follow their calls, in order. Other user messages are the session's own summaries. */
export function entriesOf(messages: Message[]): Entry[] {
  const entries: Entry[] = [];
  let awaited: Action[] = [];
  for (const message of messages) {
    if (message.role === "user") {
      const said = asDoc(parseOr(message.content)).message;
      if (said !== undefined) entries.push({ kind: "request", text: text(said) });
    } else if (message.role === "assistant") {
      if (message.content.trim()) entries.push({ kind: "answer", text: message.content });
      awaited = (message.tool_calls ?? []).map((call) => ({
        kind: "action",
        operation: /^agent__(.+?)_builder-/.exec(call.name)?.[1] ?? call.name,
        args: asDoc(parseOr(call.arguments)),
      }));
      entries.push(...awaited);
    } else if (message.role === "tool") {
      const action = awaited.shift();
      if (action) action.outcome = message;
    }
  }
  return entries;
}

/** One request and all that has come of it, the words being written included. */
export function entriesOfRun(run: LiveRun): Entry[] {
  const replies = (run.steps[0]?.conversation ?? []).filter((it) => it.role !== "user");
  const finished = replies.filter((it) => it.role === "assistant").length;
  const entries: Entry[] = [
    { kind: "request", text: text(asDoc(run.event).message) },
    ...entriesOf(replies),
  ];
  if (run.live?.text && run.live.turn >= finished) {
    entries.push({ kind: "answer", text: run.live.text });
  }
  if (run.code) {
    const text = run.status === "cancelled" ? "Stopped." : describeFailure(run);
    entries.push({ kind: "failure", text });
  }
  return entries;
}

export const hasSucceeded = (entry: Entry): entry is Action =>
  entry.kind === "action" && !!entry.outcome && !entry.outcome.is_error;

/** The id of what an action is about. Some models write a definition as JSON text. */
export const subjectOf = ({ args }: Action) =>
  text(args.pipeline_id ?? args.id ?? asDoc(parseOr(text(args.definition))).id ?? "");

/** The pipelines that were made and not deleted, the latest last. */
export function draftsOf(entries: Entry[]) {
  const drafts = new Set<string>();
  for (const action of entries.filter(hasSucceeded)) {
    if (!/^(create|update|delete)_pipeline$/.test(action.operation)) continue;
    drafts.delete(subjectOf(action));
    if (action.operation !== "delete_pipeline") drafts.add(subjectOf(action));
  }
  return [...drafts];
}

/** Text and fenced code, in turns. A block that is still being written counts as code. */
export const splitFences = (answer: string) => answer.split(/```(?:\w*\n)?/);

/** The last sample payload that the model gave while this pipeline was the one in hand. */
export function sampleOf(entries: Entry[], pipelineId: string) {
  let [inHand, sample]: [string, Doc?] = [""];
  for (const entry of entries) {
    if (hasSucceeded(entry) && entry.operation === "create_pipeline") inHand = subjectOf(entry);
    if (entry.kind !== "answer" || inHand !== pipelineId) continue;
    sample = splitFences(entry.text).map(parseOr).findLast(isDoc) ?? sample;
  }
  return sample;
}
