import { Demo, Manage, type Visitor } from "../../demos/Demo";
import "./apple-box.css";
import { render } from "preact";
import { useEffect, useState } from "preact/hooks";
import { Flow } from "../../components/Flow";
import type { Doc } from "../../lib/json";
import { stepStatuses } from "../../lib/runs";
import { Belt } from "./Belt";
import { useCamera } from "./camera";
import { PIPELINE, useLine, type Box } from "./line";
import { Connect, Inspection, Messages, Panel, Rows } from "./panels";

const MAX_WAITING = 3;
/** Each box costs model calls, so the belt never runs on by itself. */
const BATCH = 10;

function Conveyor({ pipeline, visitor }: { pipeline: Doc; visitor: Visitor }) {
  const { link, login, logIn } = useCamera();
  const line = useLine(link.status === "connected" ? link.client : undefined);
  const [batchLeft, setBatchLeft] = useState(0);
  const [picked, setPicked] = useState<Box>();
  const isReady = link.status === "connected" && !!pipeline.active;
  const hasRoom = isReady && line.waiting < MAX_WAITING;
  const { approved, rejected, failed, alerts } = line.tally;
  const latest = line.boxes.findLast((box) => box.status !== "waiting");
  const shown = picked ?? latest;
  useEffect(() => setPicked(undefined), [latest]);
  useEffect(() => setBatchLeft(0), [failed, isReady]);
  useEffect(() => {
    if (!batchLeft || line.waiting > 1) return;
    line.add(Math.random() < 0.4);
    setBatchLeft(batchLeft - 1);
  }, [batchLeft, line.waiting]);

  return (
    <main class="stack">
      {"reason" in link && link.address && <Connect link={link} login={login} onSubmit={logIn} />}
      <section class="card line" aria-label="Conveyor">
        <div class="panel-head">
          <button class="primary" disabled={!hasRoom} onClick={() => line.add(false)}>
            Send a good box
          </button>
          <button disabled={!hasRoom} onClick={() => line.add(true)}>
            Send a bad box
          </button>
          <button disabled={!isReady} onClick={() => setBatchLeft(batchLeft ? 0 : BATCH)}>
            {batchLeft ? `Stop (${batchLeft} to go)` : `Send ${BATCH} mixed`}
          </button>
          <p class="actions score">
            <span class="good">
              <b>{approved}</b> approved
            </span>
            <span class="bad">
              <b>{rejected}</b> rejected
            </span>
            <span class="warn">
              <b>{alerts}</b> {alerts === 1 ? "alert" : "alerts"}
            </span>
          </p>
        </div>
        <Belt line={line} camera={link.status} selected={picked} onSelect={setPicked} />
      </section>
      <div class="panels">
        <Inspection box={shown} />
        <Panel title="Pipeline" note={<Manage at={`/pipelines/${PIPELINE}`}>Edit</Manage>}>
          <Flow pipeline={pipeline} statuses={stepStatuses(shown?.run)} />
        </Panel>
        <Messages traffic={line.traffic} />
      </div>
      <Rows verdicts={approved + rejected} canRead={visitor.is_administrator} />
    </main>
  );
}

render(
  <Demo
    title="Apple Box Conveyor"
    tagline="This page is a camera on MQTT. A model judges its photos."
    icon="apple"
    pipelineId={PIPELINE}
    script="demo_apple_box_init.py"
  >
    {(pipeline, visitor) => <Conveyor {...{ pipeline, visitor }} />}
  </Demo>,
  document.body,
);
