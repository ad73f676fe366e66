import type { Schema } from "../../lib/types";
import { Prose } from "../basics";
import { StepIcon } from "../Flow";

/** Offers each type with the first sentence of its description. */
export function TypePicker({
  types,
  onPick,
}: {
  types: [string, Schema][];
  onPick: (type: string, schema: Schema) => void;
}) {
  return (
    <div class="tiles">
      {types.map(([type, schema]) => (
        <button type="button" class="tile" key={type} onClick={() => onPick(type, schema)}>
          <StepIcon type={type} />
          <span>
            <b>{type}</b>
            <small>
              <Prose text={schema.description?.split(/(?<=\.)\s/)[0]} />
            </small>
          </span>
        </button>
      ))}
    </div>
  );
}
