/** The packing line: boxes go under the camera one at a time, and leave with a verdict. */

import type { IPublishPacket, MqttClient } from "mqtt";
import { useEffect, useRef, useState } from "preact/hooks";
import { follow, pause } from "../../demos/follow";
import { api, toProblem, url } from "../../lib/api";
import { asDoc, parseOr, text, type Doc } from "../../lib/json";
import { describeFailure } from "../../lib/runs";
import type { Page, Run, RunSummary } from "../../lib/types";
import { packCrate, photograph, type Crate } from "./crate";

export const PIPELINE = "apple-box-inspection";
const CONVEYOR = "conv-1";
/** As long as a box takes to move one place on the belt. */
const TRAVEL_MS = 900;
const VERDICT_SHOWN_MS = 1400;
const RUN_PATIENCE_MS = 15_000;
const [KEPT_BOXES, KEPT_MESSAGES] = [20, 40];

export type Outcome = "approved" | "rejected" | "failed";

export interface Box {
  number: number;
  id: string;
  crate: Crate;
  status: "waiting" | "inspecting" | Outcome;
  photo?: string;
  reason?: string;
  alert?: Doc;
  run?: Run;
}

export interface Traffic {
  number: number;
  isSent: boolean;
  topic: string;
  payload: string;
}

export class Line {
  boxes: Box[] = [];
  traffic: Traffic[] = [];
  tally = { approved: 0, rejected: 0, failed: 0, alerts: 0 };
  /** The number of the box under the camera, or else of the next to get there. */
  station = 1;
  isBusy = false;
  client?: MqttClient;
  private onVerdict?: () => void;

  constructor(private readonly changed: () => void) {}

  get waiting() {
    return this.boxes.filter((box) => box.status === "waiting").length;
  }

  add(isSpoiled: boolean) {
    const number = (this.boxes.at(-1)?.number ?? 0) + 1;
    const [id, crate] = [`box-${Date.now()}-${number}`, packCrate(isSpoiled)];
    this.boxes = [...this.boxes.slice(1 - KEPT_BOXES), { number, id, crate, status: "waiting" }];
    this.changed();
    if (!this.isBusy) void this.work();
  }

  /** Other pages' boxes are theirs to answer for. */
  receive = (topic: string, payload: Uint8Array, packet: IPublishPacket) => {
    const [, kind, id] = topic.split("/");
    const box = this.boxes.find((box) => box.id === id);
    if (!box) return;
    const body = new TextDecoder().decode(payload);
    const message = asDoc(parseOr(body));
    this.note(false, topic, body);
    const { responseTopic, correlationData } = packet.properties ?? {};
    if (kind === "shot" && responseTopic) {
      box.photo = photograph(box.crate);
      this.send(responseTopic, { image_url: box.photo }, correlationData).catch((error) =>
        this.settle(box, "failed", toProblem(error).message),
      );
    } else if (kind === "alert") {
      this.tally.alerts++;
      box.alert = message;
    } else if (kind === "status") {
      this.judge(box, message);
    }
    this.changed();
  };

  private async work() {
    this.isBusy = true;
    for (let box; (box = this.boxes.find((box) => box.status === "waiting")); this.station++) {
      this.changed();
      await pause(TRAVEL_MS);
      await this.inspect(box);
      await pause(VERDICT_SHOWN_MS);
    }
    this.isBusy = false;
    this.changed();
  }

  private inspect(box: Box) {
    box.status = "inspecting";
    const event = { box_id: box.id, conveyor_id: CONVEYOR, apple_count: box.crate.apples.length };
    return new Promise<void>((resolve) => {
      this.onVerdict = resolve;
      this.send(`$evt/conveyor/${CONVEYOR}/box/done`, { ...event, trace_id: box.id })
        .then(() => this.watch(box))
        .catch((error) => this.settle(box, "failed", toProblem(error).message));
    });
  }

  /** A device is not told of a run that fails, so the page looks over the pipeline's shoulder. */
  private async watch(box: Box) {
    const path = url`/runs?limit=1&pipeline_id=${PIPELINE}&trace_id=${box.id}&since=${Date.now() - 86_400_000}`;
    for (const deadline = Date.now() + RUN_PATIENCE_MS; Date.now() < deadline; await pause(300)) {
      const [found] = (await api.get<Page<RunSummary>>(path)).data;
      if (!found && box.status !== "inspecting") return;
      if (!found) continue;
      const run = await follow(found.iid, (run) => {
        box.run = run;
        this.changed();
      }).catch((error) => {
        // Without a history, a run is gone as soon as it has ended.
        if (toProblem(error).status !== 404) throw error;
        box.run = undefined;
      });
      if (run && run.status !== "completed") throw new Error(describeFailure(run));
      await pause(RUN_PATIENCE_MS);
      throw new Error("The run has ended, but no verdict came on box/status.");
    }
    throw new Error(`The box's event started no run of ${PIPELINE}.`);
  }

  private judge(box: Box, { status, reason }: Doc) {
    if (status === "approved" || status === "rejected") this.settle(box, status, text(reason));
  }

  /** Only a box's first outcome counts. */
  private settle(box: Box, status: Outcome, reason: string) {
    if (box.status !== "inspecting") return;
    Object.assign(box, { status, reason });
    this.tally[status]++;
    this.onVerdict?.();
    this.changed();
  }

  private async send(topic: string, message: Doc, correlationData?: CorrelationData) {
    if (!this.client) throw new Error("The camera is not connected.");
    const payload = JSON.stringify(message);
    const properties = {
      contentType: "application/json",
      ...(correlationData && { correlationData }),
    };
    this.note(true, topic, payload);
    await this.client.publishAsync(topic, payload, { qos: 1, properties }).catch((error) => {
      throw new Error(
        `The broker did not take the message on ${topic}: ${toProblem(error).message}`,
      );
    });
  }

  private note(isSent: boolean, topic: string, payload: string) {
    const number = (this.traffic[0]?.number ?? 0) + 1;
    const entry = { number, isSent, topic, payload: payload.slice(0, 300) };
    this.traffic = [entry, ...this.traffic.slice(0, KEPT_MESSAGES - 1)];
    this.changed();
  }
}

type CorrelationData = NonNullable<IPublishPacket["properties"]>["correlationData"];

export function useLine(client: MqttClient | undefined) {
  const [, setRevision] = useState(0);
  const line = (useRef<Line>(null).current ??= new Line(() => setRevision((it) => it + 1)));
  useEffect(() => {
    line.client = client;
    client?.on("message", line.receive);
    return () => void client?.off("message", line.receive);
  }, [client]);
  return line;
}
