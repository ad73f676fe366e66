/** The REST API. The browser's login cookie authenticates each request. */

import { asDoc, parseOr, text, type Doc } from "./json";

export const ROOT = /^.*?\/plugin_api\/[^/]+/.exec(location.pathname)?.[0] ?? "";

export class Problem extends Error {
  constructor(
    message: string,
    readonly field?: string,
    readonly status?: number,
  ) {
    super(message);
  }
}

export const toProblem = (error: unknown) =>
  error instanceof Problem
    ? error
    : new Problem(error instanceof Error ? error.message : String(error));

/** A path whose interpolated parts are escaped. */
export const url = (parts: TemplateStringsArray, ...values: (string | number)[]) =>
  String.raw({ raw: parts }, ...values.map(encodeURIComponent));

/** A query of the parameters that are set. */
export function query(parameters: Record<string, string | number | null | undefined>) {
  const given = Object.entries(parameters).filter(([, value]) => value);
  return given.length
    ? `?${given.map(([name, value]) => url`${name}=${value ?? ""}`).join("&")}`
    : "";
}

async function request<T>(method: string, path: string, body?: unknown): Promise<T> {
  const headers = body === undefined ? undefined : { "content-type": "application/json" };
  const response = await fetch(ROOT + path, { method, headers, body: JSON.stringify(body) }).catch(
    () => {
      throw new Problem("The broker cannot be reached.");
    },
  );
  const answer = parseOr(await response.text());
  if (response.ok) return answer as T;
  const { message = `The broker answered ${response.status}.`, field } = asDoc(answer);
  const reason =
    response.status === 401 ? "Your login has ended. Log in again, then reload." : text(message);
  // The server blames a missing field on the object that lacks it.
  const missing = /missing field `(\w+)`/.exec(reason)?.[1];
  const blamed = [text(field), missing].filter(Boolean).join(".");
  if (missing) throw new Problem(`${blamed}: this field is required`, blamed, response.status);
  throw new Problem(reason, blamed || undefined, response.status);
}

export const api = {
  get: <T>(path: string) => request<T>("GET", path),
  post: <T>(path: string, body: unknown = {}) => request<T>("POST", path, body),
  put: <T>(path: string, body: unknown) => request<T>("PUT", path, body),
  delete: (path: string) => request<unknown>("DELETE", path),
};

export async function exists(path: string) {
  try {
    await api.get(path);
    return true;
  } catch (error) {
    if (toProblem(error).status === 404) return false;
    throw error;
  }
}

/** Never replaces a definition. An id that is taken is blamed on `idField`. */
export async function create(folder: string, definition: Doc, idField = "id") {
  try {
    await api.post(`/${folder}?overwrite=false`, definition);
  } catch (error) {
    if (toProblem(error).status !== 409) throw error;
    throw new Problem(
      `${text(definition[idField])} exists already. Choose another ID.`,
      idField,
      409,
    );
  }
}

export const createPipeline = (pipeline: Doc) => create("pipelines", pipeline, "pipeline_id");
