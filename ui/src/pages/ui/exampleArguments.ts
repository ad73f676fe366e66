import { example } from "../../components/form/schema";
import { isDoc, parseOr, text, type Doc, type Json } from "../../lib/json";

/** Arguments to start from, as far as a tool's definition tells them. */
export function exampleArguments(tool: Doc): Json {
  const fitting = (given: Json | undefined) => {
    const schema = parseOr(text(given));
    return isDoc(schema) ? example(schema) : {};
  };
  if ("topic_prefix" in tool) {
    const schema = tool.payload_schema ?? tool.request_payload_schema;
    return { topic: "test", payload: fitting(schema) };
  }
  if (tool.query) {
    const names = [...text(tool.query).matchAll(/\$\{(\w+)\}/g)];
    return Object.fromEntries(names.map(([, name = ""]) => [name, ""]));
  }
  if (!tool.input_schema) return {};
  return { [tool.method === "get" ? "query_args" : "body"]: fitting(tool.input_schema) };
}
