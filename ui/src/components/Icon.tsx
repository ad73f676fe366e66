const SHAPES: Record<string, string> = {
  overview: "M4 20V11M10 20V4M16 20v-6M21 20H3",
  pipelines: "M4 4h7v5H4zM13 15h7v5h-7zM7.5 9v8.5H13",
  runs: "M7 4l13 8-13 8z",
  approvals: "M12 3l8 3v6c0 5-4 8-8 9-4-1-8-4-8-9V6zM8.5 12l2.5 2.5 4.5-5",
  tools:
    "M20.5 7.5a5 5 0 0 1-6.7 5.7L7 20a2.1 2.1 0 0 1-3-3l6.8-6.8a5 5 0 0 1 5.7-6.7L13.5 7l1 2.5 2.5 1z",
  connections: "M4 6c0-4 16-4 16 0s-16 4-16 0v12c0 4 16 4 16 0V6M4 12c0 4 16 4 16 0",
  agents: "M5 8h14v11H5zM12 8V4M9 12.5v1.5M15 12.5v1.5M2 12v3M22 12v3",
  providers: "M7 19a4.5 4.5 0 0 1-.5-9 6 6 0 0 1 11.5 1 4 4 0 0 1-.5 8z",
  sessions: "M4 5h16v11h-9l-5 4v-4H4z",
  usage: "M12 3a9 9 0 1 0 9 9h-9zM16 3.5a8 8 0 0 1 4.5 4.5H16z",
  trigger: "M13 2L4 14h7l-1 8 9-12h-7z",
  llm_loop: "M11 4l2 6 6 2-6 2-2 6-2-6-6-2 6-2zM19 3v4M17 5h4",
  break: "M8 3h8l5 5v8l-5 5H8l-5-5V8zM8.5 12h7",
  set: "M5 9h14M5 15h14",
  switch: "M12 3l9 9-9 9-9-9z",
  parallel: "M6 4v16M12 4v16M18 4v16",
  foreach: "M4 11V9a3 3 0 0 1 3-3h13l-3-3M20 13v2a3 3 0 0 1-3 3H4l3 3",
  wait: "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18M12 7v5l3 2",
  message: "M21 3L3 10l7 4 4 7zM10 14L21 3",
  http: "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18c-5 5-5 13 0 18 5-5 5-13 0-18M3 12h18",
  image: "M4 5h16v14H4zM4 16l5-5 4 4 2-2 5 4M15.5 9h.1",
  mcp: "M9 3v5M15 3v5M6 8h12v4a6 6 0 0 1-12 0zM12 18v3",
  stream: "M3 7c6-4 12 4 18 0M3 12c6-4 12 4 18 0M3 17c6-4 12 4 18 0",
  kv: "M8 11a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9M11.5 12.5L20 4M16.5 7.5l3 3",
  apple: "M12 8c-3-2.5-8-1-8 4.5S8 22 12 20.5c4 1.5 8-2.5 8-8S15 5.5 12 8c0-3 1-4.5 3.5-5.5",
  check: "M5 12.5l4.5 4.5L19 7.5",
  plus: "M12 5v14M5 12h14",
  close: "M6 6l12 12M18 6L6 18",
  up: "M12 19V5M6 11l6-6 6 6",
  down: "M12 5v14M6 13l6 6 6-6",
};

/** A tool's type gets the shape of its family, and an unknown name that of any tool. */
export function Icon({ name }: { name: string }) {
  const family = name.replace(/__.*/, "").replace("postgresql", "connections");
  return (
    <svg class="icon" viewBox="0 0 24 24" aria-hidden="true">
      <path d={Object.hasOwn(SHAPES, family) ? SHAPES[family] : SHAPES.tools} />
    </svg>
  );
}

export function IconButton(props: {
  icon: string;
  title: string;
  disabled?: boolean;
  onClick: () => void;
}) {
  const { icon, ...rest } = props;
  return (
    <button type="button" class="icon-button" aria-label={props.title} {...rest}>
      <Icon name={icon} />
    </button>
  );
}
