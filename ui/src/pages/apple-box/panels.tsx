import type { ComponentChildren } from "preact";
import { useEffect, useState } from "preact/hooks";
import { Alert } from "../../components/basics";
import { Icon } from "../../components/Icon";
import { Table } from "../../components/Table";
import { Manage } from "../../demos/Demo";
import { api, toProblem, url } from "../../lib/api";
import { count, duration, time } from "../../lib/format";
import { text, type Doc } from "../../lib/json";
import type { Invocation } from "../../lib/types";
import { describeAlert, TONES } from "./Belt";
import type { Link, Login } from "./camera";
import type { Box, Traffic } from "./line";

export function Panel(props: {
  title: string;
  note?: ComponentChildren;
  children: ComponentChildren;
}) {
  return (
    <section class="card panel" aria-label={props.title}>
      <div class="panel-head">
        <h2>{props.title}</h2>
        <span class="actions muted">{props.note}</span>
      </div>
      {props.children}
    </section>
  );
}

const Placeholder = ({ icon, children }: { icon: string; children: ComponentChildren }) => (
  <p class="placeholder">
    <Icon name={icon} />
    {children}
  </p>
);

export function Inspection({ box }: { box?: Box }) {
  const run = box?.run;
  const note = run && <Manage at={url`/runs/${run.iid}`}>Open the run</Manage>;
  return (
    <Panel title="Inspection" note={note}>
      {box ? (
        <div class="inspection">
          {box.photo && <img src={box.photo} alt={`The camera's photo of box ${box.number}`} />}
          <div class="stack" aria-live="polite">
            <p class={`verdict ${TONES[box.status]}`}>
              {box.status === "inspecting" && <span class="spinner" />}
              Box {box.number}: {box.status === "failed" ? "no verdict" : box.status}
            </p>
            <p>{box.reason ?? progressOf(box)}</p>
            {box.alert && (
              <p class="alert">
                <b>Alert: {describeAlert(box)}.</b> {text(box.alert.reason)}
              </p>
            )}
            {run?.status === "completed" && (
              <small>
                {duration(run.duration_ms)} · {count(run.usage?.total_tokens)} tokens
              </small>
            )}
          </div>
        </div>
      ) : (
        <Placeholder icon="image">The photo and the model's verdict appear here.</Placeholder>
      )}
    </Panel>
  );
}

function progressOf(box: Box) {
  if (box.status === "waiting") return "It is on its way to the camera.";
  return box.photo
    ? "The model is looking at the photo."
    : "The model is about to ask for a photo.";
}

export function Messages({ traffic }: { traffic: Traffic[] }) {
  return (
    <Panel title="MQTT messages" note="newest first">
      {traffic.length ? (
        <ol class="traffic" tabindex={0}>
          {traffic.map(({ number, isSent, topic, payload }) => (
            <li key={number} class={isSent ? "info" : "model"}>
              <span class="badge">{isSent ? "sent" : "received"}</span>
              <b title={topic}>{topic}</b>
              <small title={payload}>{payload || "(empty)"}</small>
            </li>
          ))}
        </ol>
      ) : (
        <Placeholder icon="message">What this page sends and receives as a device.</Placeholder>
      )}
    </Panel>
  );
}

async function recentRows() {
  const path = "/tools/postgresql__query/box-recent/invoke";
  let call = await api.post<Invocation<{ rows: Doc[] }>>(path, { args: {} });
  while (call.status === "running") call = await api.get(url`/invocations/${call.id}`);
  if (!call.result) throw new Error(call.reason);
  return call.result.rows;
}

/** Reads the table again whenever `verdicts` changes. Only an administrator can call a tool. */
export function Rows({ verdicts, canRead }: { verdicts: number; canRead: boolean }) {
  const [{ rows, problem }, setState] = useState<{ rows?: Doc[]; problem?: string }>({});
  useEffect(() => {
    if (!canRead) return;
    recentRows().then(
      (rows) => setState({ rows }),
      (error) => setState({ problem: toProblem(error).message }),
    );
  }, [verdicts]);
  const columns = {
    Inspected: (row: Doc) =>
      row.inspected_at && <time>{time(Date.parse(text(row.inspected_at)))}</time>,
    Conveyor: (row: Doc) => text(row.conveyor_id),
    Box: (row: Doc) => text(row.box_id),
    Status: (row: Doc) => (
      <span class={`badge ${row.status === "approved" ? "good" : "bad"}`}>{text(row.status)}</span>
    ),
    Reason: (row: Doc) => text(row.reason ?? ""),
  };
  return (
    <Panel title="Latest rows in PostgreSQL" note={<code>apple_box_inspections</code>}>
      <Alert problem={problem} />
      {rows?.length ? (
        <Table rows={rows} columns={columns} />
      ) : (
        !problem && (
          <Placeholder icon="connections">
            {canRead
              ? "Each verdict lands here as a row."
              : "Only an administrator can read the table."}
          </Placeholder>
        )
      )}
    </Panel>
  );
}

interface ConnectProps {
  link: Extract<Link, { reason: string }>;
  login: Login;
  onSubmit: (login: Login) => void;
}

export function Connect({ link, login, onSubmit }: ConnectProps) {
  const [typed, setTyped] = useState({ ...login, address: link.address });
  const field = (name: keyof Login, title: string, type = "text") => (
    <div class="field">
      <label for={name}>{title}</label>
      <input
        id={name}
        type={type as "text"}
        autocomplete={type === "password" ? "new-password" : "off"}
        value={typed[name]}
        onInput={(event) => setTyped({ ...typed, [name]: event.currentTarget.value })}
      />
    </div>
  );
  const submit = (event: Event) => {
    event.preventDefault();
    onSubmit(typed);
  };
  return (
    <form class="card padded connect" onSubmit={submit}>
      <p role="alert">
        <b>The camera is not connected.</b> {link.reason}
      </p>
      {field("address", "WebSocket address")}
      {field("username", "User name")}
      {field("password", "Password", "password")}
      <button class="primary">Connect</button>
    </form>
  );
}
