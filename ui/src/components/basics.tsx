import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import type { Problem } from "../lib/api";
import type { Loaded } from "../lib/hooks";
import { pretty } from "../lib/json";
import { Icon } from "./Icon";

type Children = { children?: ComponentChildren };

const TONES = {
  good: ["completed", "connected", "active", "approved", "ok", "ready"],
  bad: ["failed", "disconnected", "refused", "expired", "error"],
  warn: ["waiting", "connecting", "unsaved"],
  info: ["running", "dry run"],
};

export const tone = (status: string) =>
  Object.entries(TONES).find(([, statuses]) => statuses.includes(status))?.[0] ?? "plain";

export const Badge = ({ status }: { status: string }) => (
  <span class={`badge ${tone(status)}`}>{status}</span>
);

export function Alert({ problem }: { problem?: Problem | string | null }) {
  if (!problem) return null;
  return (
    <p class="alert" role="alert">
      {typeof problem === "string" ? problem : problem.message}
    </p>
  );
}

export function Await<T>({
  loaded,
  children,
}: {
  loaded: Loaded<T>;
  children: (data: T) => ComponentChildren;
}) {
  return (
    <>
      <Alert problem={loaded.problem} />
      {loaded.data !== undefined
        ? children(loaded.data)
        : !loaded.problem && <p class="loading">Loading…</p>}
    </>
  );
}

export function Header(
  props: Children & { title: string; parent?: [string, string]; badges?: ComponentChildren },
) {
  return (
    <header class="header">
      {props.parent && (
        <a class="parent" href={props.parent[1]}>
          {props.parent[0]}
        </a>
      )}
      <h1>{props.title}</h1>
      {props.badges}
      <div class="actions">{props.children}</div>
    </header>
  );
}

export function Empty({ icon, title, children }: Children & { icon: string; title: string }) {
  return (
    <div class="card empty">
      <Icon name={icon} />
      <h2>{title}</h2>
      <p>{children}</p>
    </div>
  );
}

export function Tabs<T extends string>(props: {
  tabs: readonly T[];
  current: T;
  onPick: (tab: T) => void;
}) {
  return (
    <div class="tabs">
      {props.tabs.map((tab) => (
        <button
          type="button"
          key={tab}
          aria-pressed={tab === props.current}
          onClick={() => props.onPick(tab)}
        >
          {tab}
        </button>
      ))}
    </div>
  );
}

export function Facts({ facts }: { facts: Record<string, ComponentChildren> }) {
  return (
    <dl class="facts card">
      {Object.entries(facts).map(
        ([name, value]) =>
          value != null && (
            <div key={name}>
              <dt>{name}</dt>
              <dd>{value}</dd>
            </div>
          ),
      )}
    </dl>
  );
}

const SHOWN_CHARACTERS = 20_000;

/** JSON on one line, if it fits. */
function brief(value: unknown) {
  const lines = pretty(value);
  const line = lines.replace(/\n */g, " ");
  return line.length <= 72 ? line : lines;
}

/** Any value as text; a long one in full only on request. */
export function Value({ title, value }: { title?: string; value: unknown }) {
  const [isWhole, setWhole] = useState(false);
  const whole = typeof value === "string" ? value : brief(value);
  const isCut = !isWhole && whole.length > SHOWN_CHARACTERS;
  return (
    <div class="value">
      {title && <h4>{title}</h4>}
      <pre>{isCut ? `${whole.slice(0, SHOWN_CHARACTERS)}…` : whole}</pre>
      {isCut && (
        <button type="button" onClick={() => setWhole(true)}>
          Show all
        </button>
      )}
    </div>
  );
}

/** Prose in which `backticks` mark code. */
export const Prose = ({ text = "" }: { text?: string }) => (
  <>{text.split("`").map((part, at) => (at % 2 ? <code key={at}>{part}</code> : part))}</>
);

export function Search({
  noun,
  value,
  onChange,
}: {
  noun: string;
  value: string;
  onChange: (text: string) => void;
}) {
  const name = `Search ${noun}`;
  return (
    <input
      type="search"
      aria-label={name}
      placeholder={name}
      value={value}
      onInput={(event) => onChange(event.currentTarget.value)}
    />
  );
}

export const matches = (search: string, ...texts: string[]) =>
  texts.join(" ").toLowerCase().includes(search.trim().toLowerCase());
