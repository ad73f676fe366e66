const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const moment = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });

export const count = (value = 0) =>
  value < 10_000 ? value.toLocaleString("en") : compact.format(value);
export const plural = (value: number, noun: string) =>
  `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
/** Today's times go without their date. */
export const time = (at: number) =>
  (new Date(at).toDateString() === new Date().toDateString() ? clock : moment).format(at);
export const sum = (values: number[]) => values.reduce((total, value) => total + value, 0);

export function duration(ms: number | null | undefined) {
  if (ms == null) return "–";
  const units = [
    ["d", 86_400_000],
    ["h", 3_600_000],
    ["min", 60_000],
    ["s", 1000],
  ] as const;
  const [unit, size] = units.find(([, size]) => ms >= size) ?? ["ms", 1];
  return ms < 1
    ? "<1\u00a0ms"
    : `${Number((ms / size).toFixed(ms / size < 10 ? 1 : 0))}\u00a0${unit}`;
}

const WORDS: Record<string, string> = {
  id: "ID",
  url: "URL",
  ssl: "TLS",
  rtc: "RTC",
  mcp: "MCP",
  sql: "SQL",
  qos: "QoS",
  ms: "(ms)",
  desc: "description",
  args: "arguments",
  eq: "equals",
};

/** `timeout_ms` as "Timeout (ms)". */
export function label(name: string) {
  const words = name
    .split("_")
    .map((word) => (Object.hasOwn(WORDS, word) ? WORDS[word] : word))
    .join(" ");
  return words.charAt(0).toUpperCase() + words.slice(1);
}
