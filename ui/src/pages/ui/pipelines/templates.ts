import type { Doc } from "../../../lib/json";

export interface Template {
  id: string;
  title: string;
  desc: string;
  needsModel?: boolean;
  /** An event to test it with. */
  event: Doc;
  /** Its `message__publish` tool, which gets the pipeline's id. */
  tool: Doc;
  topic: string;
  steps: (tool: string, provider: string) => Doc[];
}

export const TEMPLATES: Template[] = [
  {
    id: "overheat-alert",
    title: "Alert on a threshold",
    desc: "Publishes an alert when a line runs hotter than 90 °C.",
    event: { line: "A", celsius: 92.5 },
    tool: { desc: "Tells the operators that a line needs attention", topic_prefix: "alerts/" },
    topic: "$evt/line/+/temperature",
    steps: (tool) => [
      { id: "only-if-hot", type: "break", when: "event.celsius <= 90" },
      {
        id: "alert",
        type: "call_tool",
        tool,
        args: {
          topic: "${event.line}",
          payload: { text: "Line ${event.line} is at ${event.celsius} °C" },
        },
      },
    ],
  },
  {
    id: "fault-triage",
    title: "Let a model triage",
    desc: "Has a model rate each fault report, and publishes its verdict.",
    needsModel: true,
    event: { machine: "press-2", report: "Grinding noise from the main bearing" },
    tool: { desc: "Publishes the verdict on a fault", topic_prefix: "triage/" },
    topic: "$evt/machine/+/fault",
    steps: (tool, provider_name) => [
      {
        id: "rate",
        type: "llm_loop",
        provider_name,
        model: "gpt-4o-mini",
        instructions: "Rate how urgent this machine fault is, and give one sentence of advice.",
        input: { fault: "$.event" },
        set_result_schema: {
          type: "object",
          properties: { urgency: { enum: ["low", "high"] }, advice: { type: "string" } },
          required: ["urgency", "advice"],
        },
        result_path: "$.verdict",
      },
      {
        id: "report",
        type: "call_tool",
        tool,
        args: { topic: "${verdict.urgency}", payload: "$.verdict" },
      },
    ],
  },
  {
    id: "leak-shutoff",
    title: "Ask a person first",
    desc: "Closes the valve of a leaking line, once someone approves.",
    event: { line: "7", litres_per_minute: 40 },
    tool: {
      desc: "Moves the valve of a line",
      topic_prefix: "valves/",
      approval: { within_ms: 3_600_000 },
    },
    topic: "$evt/line/+/leak",
    steps: (tool) => [
      { id: "ignore-drips", type: "break", when: "event.litres_per_minute < 5" },
      {
        id: "close-valve",
        type: "call_tool",
        tool,
        args: { topic: "${event.line}", payload: { position: "closed" } },
      },
    ],
  },
];
