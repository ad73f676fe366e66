import { useGet } from "../../lib/hooks";
import { text, type Doc } from "../../lib/json";

/** The names that forms offer for fields that refer to something else. */
export function useChoices() {
  return {
    tools: useGet<Doc[]>("/tools").data?.map((tool) => `${text(tool.type)}@${text(tool.id)}`),
    provider_name: useGet<Doc[]>("/providers").data?.map((provider) => text(provider.name)),
    resource: useGet<Doc[]>("/connections").data?.map((connection) => text(connection.id)),
  };
}
