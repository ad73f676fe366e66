/** What the REST API answers, as far as the pages read it. */

import type { Doc, Json } from "./json";

export interface Schema {
  type?: string | string[];
  description?: string;
  default?: Json;
  enum?: Json[];
  properties?: Record<string, Schema>;
  additionalProperties?: Schema | boolean;
  required?: string[];
  items?: Schema;
  anyOf?: Schema[];
  oneOf?: Schema[];
  $ref?: string;
}

export interface Schemas {
  tools: Record<string, Schema>;
  steps: Record<string, Schema>;
  pipeline: Schema;
  connection: Schema;
  agent?: Schema;
}

export interface Page<T> {
  data: T[];
  cursor: string | number | null;
}

export interface Usage {
  tokens_in: number;
  tokens_out: number;
  total_tokens: number;
}

export interface Attachment {
  id: string;
  mime_type: string;
  data: string;
}

export interface Message {
  role: string;
  content: string;
  is_error?: boolean;
  tool_calls?: { name: string; arguments: string }[];
  attachments?: Attachment[];
}

export interface Session {
  sid: string;
  status: string;
  pipeline_id: string | null;
  key: string | null;
  message_count: number;
  updated_at: number;
  usage: Usage;
  history?: Message[];
}

/** A direct call of a tool. */
export interface Invocation<Result = Json> {
  id: string;
  status: string;
  result?: Result;
  reason?: string;
  attachments?: Attachment[];
}

export interface RunSummary {
  iid: string;
  pipeline_id: string | null;
  tool: string | null;
  version: number | null;
  status: string;
  dry_run: boolean;
  trace_id: string | null;
  caller: { type: string; client_id?: string; user?: string } | null;
  started_at: number;
  duration_ms: number | null;
  usage: Usage | null;
  code: string | null;
  reason: string | null;
  step: string | null;
}

export interface Run extends RunSummary {
  topic?: string;
  event?: Json;
  context?: Json;
  steps: RunStep[];
  truncated?: boolean;
}

export interface RunStep {
  id: string;
  type: string;
  branches: number[];
  status: string;
  input: Json;
  output: Json;
  error: { code: string; reason: string } | null;
  attempts: number;
  started_at: number;
  duration_ms: number | null;
  tool?: string;
  model?: string;
  usage?: Usage;
  conversation?: Message[] | null;
  approvals?: { status: string; note?: string; decided_by?: string }[] | null;
}

export interface Approval {
  id: string;
  iid: string;
  tool: string;
  args: Json;
  pipeline_id: string | null;
  requested_at: number;
  expires_at: number;
}

export interface Version {
  version: number;
  saved_at: number;
  saved_by: string;
  pipeline: Doc;
}

export type Counts = Partial<
  Record<"refused" | "waiting" | "running" | "completed" | "failed", number>
>;

export interface Status {
  nodes: { node: string; problem: string | null }[];
  pipelines: Record<string, Counts>;
}

export type Statuses = Record<string, { status: string; error: string | null }>;

export interface Bar {
  runs: number;
  failures: number;
  duration_ms: number;
  tokens: number;
  queue: number;
}

export interface Activity {
  since: number;
  step_ms: number;
  bars: Bar[];
  pipelines: Record<string, { total: Bar; bars?: Bar[] }>;
}
