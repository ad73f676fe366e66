/** JSON whose numbers keep all their digits, and edits of it that leave the rest untouched. */

interface RawNumber {
  readonly rawJSON: string;
}
export type Json = null | boolean | number | string | RawNumber | Json[] | Doc;
export interface Doc {
  [key: string]: Json | undefined;
}
export type Path = (string | number)[];

declare global {
  interface JSON {
    rawJSON(text: string): RawNumber;
    isRawJSON(value: unknown): value is RawNumber;
  }
}

export function parse(text: string): Json {
  const exact = (_: string, value: unknown, context?: { source: string }) =>
    typeof value === "number" && context && String(value) !== context.source
      ? JSON.rawJSON(context.source)
      : value;
  return JSON.parse(text, exact) as Json;
}

export function parseOr(text: string): Json {
  try {
    return parse(text);
  } catch {
    return text;
  }
}

export const pretty = (value: unknown): string => JSON.stringify(value, null, 2) ?? "";
export const same = (a: unknown, b: unknown) => JSON.stringify(a) === JSON.stringify(b);
export const text = (value: Json | undefined): string =>
  typeof value === "string" ? value : (JSON.stringify(value) ?? "");
export const isDoc = (value: unknown): value is Doc =>
  typeof value === "object" && value !== null && !Array.isArray(value) && !JSON.isRawJSON(value);
export const asDoc = (value: Json | undefined): Doc => (isDoc(value) ? value : {});
export const asList = (value: Json | undefined): Json[] => (Array.isArray(value) ? value : []);

export function getAt(value: Json | undefined, path: Path): Json | undefined {
  return path.reduce(
    (at, key) => (typeof key === "number" ? asList(at)[key] : asDoc(at)[key]),
    value,
  );
}

/** A copy with `next` at `path`. `undefined` removes the field or the item. */
export function setAt<T extends Json | undefined>(value: T, path: Path, next: Json | undefined): T {
  const [key, ...rest] = path;
  if (key === undefined) return next as T;
  const inner = setAt(getAt(value, [key]), rest, next);
  if (typeof key === "number") {
    return asList(value).toSpliced(key, 1, ...(inner === undefined ? [] : [inner])) as T;
  }
  const copy = { ...asDoc(value), [key]: inner };
  if (inner === undefined) delete copy[key];
  return copy as T;
}

/** As the server names a field: `steps[0].tool`. */
export const fieldName = (path: Path) =>
  path.map((key, at) => (typeof key === "number" ? `[${key}]` : at ? `.${key}` : key)).join("");

export const isWithin = (field: string | undefined, path: Path) =>
  [".", "["].some((next) => `${field}.`.startsWith(fieldName(path) + next));
