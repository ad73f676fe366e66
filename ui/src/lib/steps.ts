/** The shape of a pipeline: where its steps nest, and what they can refer to. */

import { duration, plural } from "./format";
import { asDoc, asList, getAt, isDoc, text, type Doc, type Json, type Path } from "./json";

/** The lists of steps that a step holds, each with its path in the step. */
export function lanes(step: Doc): { title: string; path: Path }[] {
  switch (step.type) {
    case "foreach":
      return [{ title: "each item", path: ["steps"] }];
    case "parallel":
      return asList(step.branches).map((_, at) => ({
        title: `branch ${at + 1}`,
        path: ["branches", at],
      }));
    case "switch":
      return [
        ...asList(step.cases).map((it, at) => ({
          title: `if ${text(asDoc(it).when)}`,
          path: ["cases", at, "steps"],
        })),
        { title: "otherwise", path: ["default"] },
      ];
    default:
      return [];
  }
}

/** Every step, each before those that it holds. */
export function allSteps(pipeline: Doc): { step: Doc; path: Path }[] {
  const walk = (list: Path): { step: Doc; path: Path }[] =>
    asList(getAt(pipeline, list)).flatMap((it, at) => {
      const [step, path] = [asDoc(it), [...list, at]];
      return [{ step, path }, ...lanes(step).flatMap((lane) => walk([...path, ...lane.path]))];
    });
  return [...walk(["steps"]), ...walk(["on_failure"])];
}

export function describeStep(step: Doc): string {
  if (step.type === "llm_loop") {
    const tools = asList(step.tools).length;
    return [text(step.model), tools && plural(tools, "tool")].filter(Boolean).join(" · ");
  }
  if (step.tool) return text(step.tool).replace(/^(.*?)@(.*)/, "$2 · $1");
  if (step.path) return `${text(step.path)} ${step.not ? "≠" : "="} ${text(step.eq ?? true)}`;
  if (typeof step.duration_ms === "number") return duration(step.duration_ms);
  return text(step.topic ?? step.items ?? step.desc ?? Object.keys(asDoc(step.values)).join(", "));
}

export function describeTrigger(pipeline: Doc): string {
  const { topic, cron, timezone = "UTC" } = asDoc(pipeline.trigger);
  return cron ? `${text(cron)} (${text(timezone)})` : text(topic);
}

const MESSAGE_FIELDS = ["topic", "levels", "client_id", "username", "qos", "timestamp"];

/** The `$.` paths worth offering: what steps write, and what the context of a past run held. */
export function contextPaths(pipeline: Doc, sample: Json | undefined): string[] {
  const within = (value: Json | undefined, path: string, depth: number): string[] =>
    Object.entries(depth && isDoc(value) ? value : {})
      .filter(([name]) => /^\w+$/.test(name))
      .slice(0, 50)
      .flatMap(([name, inner]) => [
        `${path}.${name}`,
        ...within(inner, `${path}.${name}`, depth - 1),
      ]);
  const written = allSteps(pipeline).flatMap(({ step }) => {
    const path = text(step.result_path);
    const fields =
      step.type === "call_tool"
        ? { status: null, result: null }
        : (step.values ?? asDoc(step.set_result_schema).properties);
    return [
      ...(path ? [path, ...within(fields, path, 1)] : []),
      ...(step.type === "foreach" ? ["$.item"] : []),
    ];
  });
  const message = MESSAGE_FIELDS.map((name) => `$.message.${name}`);
  const params = [...describeTrigger(pipeline).matchAll(/\{(\w+)\}/g)].map(
    ([, name]) => `$.params.${name}`,
  );
  const event = within(asDoc(sample).event, "$.event", 3);
  return [
    ...new Set(["$.event", ...event, ...params, ...written, ...message, ...within(sample, "$", 4)]),
  ];
}
