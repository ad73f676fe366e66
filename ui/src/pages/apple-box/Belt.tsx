import { useLayoutEffect, useRef } from "preact/hooks";
import { tone } from "../../components/basics";
import { asList, text } from "../../lib/json";
import type { Link } from "./camera";
import { drawCrate, HEIGHT, WIDTH } from "./crate";
import type { Box, Line } from "./line";

/** Places on either side of the camera, the last of which is out of sight. */
const REACH = 4;

export const TONES = {
  waiting: "plain",
  inspecting: "info",
  approved: "good",
  rejected: "bad",
  failed: "warn",
};

export const describeAlert = ({ alert }: Box) =>
  alert && `${asList(alert.defect_type).map(text).join(", ") || "alert"} · ${text(alert.severity)}`;

interface Props {
  line: Line;
  camera: Link["status"];
  selected?: Box;
  onSelect: (box: Box) => void;
}

export function Belt({ line, camera, selected, onSelect }: Props) {
  const present = line.boxes.find((box) => box.number === line.station);
  return (
    <div class="belt" style={{ "--station": line.station }}>
      <div class="slats" />
      {line.boxes
        .filter((box) => line.station - box.number <= REACH)
        .map((box) => (
          <BoxOnBelt
            key={box.id}
            box={box}
            place={line.station - box.number}
            isSelected={box === selected}
            onSelect={() => onSelect(box)}
          />
        ))}
      <div class="gantry" data-status={present?.status}>
        <span class={`lens ${tone(camera)}`} role="status">
          <i /> Camera {camera}
        </span>
        {present?.photo && <div class="flash" key={present.id} />}
      </div>
      {line.boxes.length === 0 && <p class="belt-hint">Send a box to start the belt</p>}
    </div>
  );
}

function BoxOnBelt(props: { box: Box; place: number; isSelected: boolean; onSelect: () => void }) {
  const { box, place } = props;
  const canvas = useRef<HTMLCanvasElement>(null);
  useLayoutEffect(() => drawCrate(canvas.current!.getContext("2d")!, box.crate), []);
  return (
    <button
      type="button"
      class={`box ${TONES[box.status]}`}
      style={{ "--place": place }}
      aria-current={props.isSelected}
      onClick={props.onSelect}
    >
      <canvas ref={canvas} width={WIDTH} height={HEIGHT} />
      <span class="tag">
        Box {box.number} · {box.status === "failed" ? "no verdict" : box.status}
      </span>
      {box.alert && <span class="siren">⚠ {describeAlert(box)}</span>}
    </button>
  );
}
