/** The page as a device: its MQTT connection over WebSocket. */

import mqtt, { type MqttClient } from "mqtt";
import { useEffect, useState } from "preact/hooks";
import { api, toProblem } from "../../lib/api";

export interface Login {
  /** Empty to try the addresses that the broker has. */
  address: string;
  username: string;
  password: string;
}

export type Link =
  | { status: "connecting" }
  | { status: "connected"; address: string; client: MqttClient }
  | { status: "refused" | "disconnected"; address: string; reason: string };

const FILTERS = ["box/shot/+", "box/status/+", "box/alert/+"];
/** MQTT 5's reason codes for a bad user name or password, and for "not authorized". */
const WANTS_CREDENTIALS = [0x86, 0x87];
const RETRY_MS = 3000;
const REMEMBERED = "apple-box-address";

/** The node's listeners on this page's host, then a proxy in front of both. */
async function addresses() {
  const isSecure = location.protocol === "https:";
  const listeners = await api.get<{ port: number; path: string; tls: boolean }[]>("/websockets");
  const direct = listeners
    .filter(({ tls }) => tls || !isSecure)
    .map(({ port, path, tls }) => `${tls ? "wss" : "ws"}://${location.hostname}:${port}${path}`);
  const proxied = `${isSecure ? "wss" : "ws"}://${location.host}/mqtt`;
  return [localStorage.getItem(REMEMBERED) ?? [], direct, proxied].flat();
}

/** Takes `host:port` and a web address too. */
function spelledOut(typed: string) {
  const whole = typed.includes("://") ? typed : `${location.protocol}//${typed}`;
  const address = new URL(whole.replace(/^http/i, "ws"));
  if (address.pathname === "/") address.pathname = "/mqtt";
  return address.href;
}

async function open(address: string, { username, password }: Login): Promise<Link> {
  const options = {
    protocolVersion: 5,
    clientId: `apple-box-camera-${Math.random().toString(36).slice(2, 10)}`,
    username: username.trim() || undefined,
    password: password || undefined,
    connectTimeout: 5000,
    reconnectPeriod: 0,
    // The default needs a worker, which the page's policy forbids. A hidden tab's own timers may
    // fire only once a minute.
    timerVariant: "native",
    keepalive: 180,
  } as const;
  let client: MqttClient | undefined;
  try {
    client = await mqtt.connectAsync(address, options, false);
    await client.subscribeAsync(FILTERS, { qos: 1 });
    return { status: "connected", address, client };
  } catch (error) {
    client?.end(true);
    if (client) {
      const reason = `The broker does not let this client subscribe to ${FILTERS.join(", ")}.`;
      return { status: "refused", address, reason };
    }
    if (WANTS_CREDENTIALS.includes((error as { code: number }).code)) {
      const reason = username
        ? "The broker refused this user name and password."
        : "The broker wants the user name and password of an MQTT client.";
      return { status: "refused", address, reason };
    }
    const reason = `The broker does not answer at ${address}. Behind a proxy or a port mapping, enter the address that leads to it.`;
    return { status: "disconnected", address, reason };
  }
}

async function connect(login: Login): Promise<Link> {
  const typed = login.address.trim();
  const failures: Link[] = [];
  try {
    for (const address of typed ? [spelledOut(typed)] : await addresses()) {
      const link = await open(address, login);
      if (typed && link.status === "connected") localStorage.setItem(REMEMBERED, address);
      if (link.status !== "disconnected") return link;
      failures.push(link);
    }
    return failures[0]!;
  } catch (error) {
    return { status: "disconnected", address: typed, reason: toProblem(error).message };
  }
}

/** Keeps connecting, until the broker refuses. Credentials stay in memory only. */
export function useCamera() {
  const [login, setLogin] = useState<Login>({ address: "", username: "", password: "" });
  const [link, setLink] = useState<Link>({ status: "connecting" });
  useEffect(() => {
    let isCurrent = true;
    let client: MqttClient | undefined;
    const attempt = async () => {
      if (!isCurrent) return;
      const link = await connect(login);
      client = link.status === "connected" ? link.client : undefined;
      if (!isCurrent) return void client?.end(true);
      setLink(link);
      if (link.status === "disconnected") setTimeout(() => void attempt(), RETRY_MS);
      client?.once("close", () => {
        // Fails what waits for an acknowledgement.
        client?.end(true);
        if (isCurrent) setLink({ status: "connecting" });
        setTimeout(() => void attempt(), RETRY_MS);
      });
    };
    setLink({ status: "connecting" });
    void attempt();
    return () => {
      isCurrent = false;
      client?.end(true);
    };
  }, [login]);
  return { link, login, logIn: setLogin };
}
