import { asDoc, text, type Doc } from "../../../lib/json";
import type { Schema, Schemas } from "../../../lib/types";

/** A kind of definition that is edited in one generated form. */
export interface Kind {
  folder: "tools" | "connections" | "agents";
  noun: string;
  purpose: string;
  /** The fields that name one, in the order of its path. */
  keyFields: string[];
  hasStatuses: boolean;
  /** The schema of each of its types. */
  types: (schemas: Schemas) => [string, Schema][];
  columns: Record<string, (definition: Doc) => string>;
}

export const KINDS: Kind[] = [
  {
    folder: "tools",
    noun: "tool",
    purpose:
      "A tool is one thing that a step or a model may do, such as publishing under a topic, calling an endpoint or running a query.",
    keyFields: ["type", "id"],
    hasStatuses: true,
    types: (schemas) => Object.entries(schemas.tools),
    columns: { Type: (it) => text(it.type), Description: (it) => text(it.desc) },
  },
  {
    folder: "connections",
    noun: "connection",
    purpose: "A connection lets tools query a PostgreSQL database.",
    keyFields: ["id"],
    hasStatuses: true,
    types: ({ connection }) =>
      (connection.anyOf ?? [connection]).map((it) => [text(it.properties?.type?.enum?.[0]), it]),
    columns: {
      Server: (it) => text(asDoc(it.config).server),
      Database: (it) => text(asDoc(it.config).database),
    },
  },
  {
    folder: "agents",
    noun: "agent",
    purpose:
      "An agent is a model that devices talk to over MQTT, each in a conversation of its own.",
    keyFields: ["id"],
    hasStatuses: false,
    types: ({ agent = {} }) => [["agent", agent]],
    columns: {
      Model: (it) => text(it.model),
      Provider: (it) => text(it.provider_name),
      Description: (it) => text(it.desc),
    },
  },
];

export const nameOf = (kind: Kind, definition: Doc) =>
  kind.keyFields.map((field) => text(definition[field]));
export const pathOf = (folder: string, name: string[]) =>
  `/${[folder, ...name].map(encodeURIComponent).join("/")}`;

/** From `type@id`. */
export const pathOfTool = (reference: string) => pathOf("tools", reference.split(/@(.*)/s, 2));

/** A tool that can work is `running`, which beside runs would read as busy. */
export const statusWord = (status: string) => (status === "running" ? "ready" : status);
