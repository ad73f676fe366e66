/** A crate of apples, and its picture from above. The belt and the camera show the same one. */

type Defect = "rot" | "mould" | "worm";

export interface Crate {
  /** Decides the variety, and each apple's place and shape. */
  seed: number;
  apples: (Defect | "sound")[];
}

type Pen = CanvasRenderingContext2D;
type Random = (from: number, to: number) => number;

export const [WIDTH, HEIGHT] = [560, 440];
const [COLUMNS, ROWS, PITCH, RADIUS] = [4, 3, 120, 53];
const DEFECTS: Defect[] = ["rot", "mould", "worm"];
/** From the highlight to the rim. */
const VARIETIES = [
  ["#ff8a70", "#e3302c", "#a3141f"],
  ["#d9f27e", "#8fcb3a", "#55921f"],
  ["#ffd76a", "#f2603a", "#c1242a"],
];

const pick = (count: number) => Math.floor(Math.random() * count);

export function packCrate(isSpoiled: boolean): Crate {
  const apples: Crate["apples"] = Array.from({ length: COLUMNS * ROWS }, () => "sound");
  const defect = DEFECTS[pick(DEFECTS.length)] ?? "rot";
  for (let left = isSpoiled ? 2 + pick(2) : 0; left > 0; left--) {
    apples[pick(apples.length)] = defect;
  }
  return { seed: 1 + pick(2 ** 30), apples };
}

/** A JPEG, as a data URI. */
export function photograph(crate: Crate) {
  const canvas = Object.assign(document.createElement("canvas"), { width: 640, height: 512 });
  const pen = canvas.getContext("2d")!;
  slab(pen, "#343a46", 0, 0, canvas.width, canvas.height, 0);
  pen.translate((canvas.width - WIDTH) / 2, (canvas.height - HEIGHT) / 2);
  drawCrate(pen, crate);
  return canvas.toDataURL("image/jpeg", 0.85);
}

export function drawCrate(pen: Pen, { seed, apples }: Crate) {
  const skin = VARIETIES[seed % VARIETIES.length] ?? [];
  const random: Random = (from, to) => {
    seed = (seed * 48271) % 0x7fffffff;
    return from + ((to - from) * seed) / 0x7fffffff;
  };
  drawWood(pen, random);
  apples.forEach((state, at) => {
    pen.save();
    pen.translate(
      WIDTH / 2 + PITCH * ((at % COLUMNS) - (COLUMNS - 1) / 2) + random(-3, 3),
      HEIGHT / 2 + PITCH * (Math.floor(at / COLUMNS) - (ROWS - 1) / 2) + random(-3, 3),
    );
    disc(
      pen,
      5,
      8,
      RADIUS + 10,
      glow(pen, 5, 8, RADIUS + 10, ["#0009", "#0008", "#0007", "#0000"]),
    );
    pen.rotate(random(-0.6, 0.6));
    drawApple(pen, skin, random);
    if (state !== "sound") BLEMISHES[state](pen, random);
    pen.restore();
  });
}

function drawWood(pen: Pen, random: Random) {
  const rim = 28;
  slab(pen, "#b98a52", 0, 0, WIDTH, HEIGHT, 14);
  slab(pen, "#e2b97f", 0, 0, WIDTH, rim, 9);
  slab(pen, "#d6a96c", 0, HEIGHT - rim, WIDTH, rim, 9);
  for (let grain = 0; grain < 36; grain++) {
    const [along, across] = [random(0.03, 0.72), random(4, rim - 5)];
    const edge = grain % 4;
    if (edge < 2) {
      slab(pen, "#7a4d1f30", along * WIDTH, edge * (HEIGHT - rim) + across, random(50, 140), 1.5);
    } else {
      slab(pen, "#5a361430", (edge - 2) * (WIDTH - rim) + across, rim + along * 380, 1.5, 90);
    }
  }
  for (const x of [rim / 2, WIDTH - rim / 2]) {
    for (const y of [rim / 2, HEIGHT - rim / 2]) disc(pen, x, y, 4, "#6d5a45");
  }
  slab(pen, "#6b4823", rim, rim, WIDTH - 2 * rim, HEIGHT - 2 * rim, 3);
  slab(pen, "#cdbf9f", rim + 5, rim + 7, WIDTH - 2 * rim - 8, HEIGHT - 2 * rim - 9, 6);
}

const APPLE =
  "M0-39C14-55 54-55 54-6 54 28 30 56 12 53 6 52 4 50 0 50S-6 52-12 53C-30 56-54 28-54-6-54-55-14-55 0-39";

function drawApple(pen: Pen, skin: string[], random: Random) {
  pen.fillStyle = glow(pen, -14, -14, 76, skin);
  pen.fill(new Path2D(APPLE));
  for (let freckle = 0; freckle < 14; freckle++) {
    disc(pen, random(-34, 34), random(-24, 36), 0.9, "#fff6");
  }
  disc(pen, -23, -15, 17, glow(pen, -23, -15, 17, ["#fff9", "#fff0"]));
  line(pen, "M-11-33Q0-25 11-33", "#0003", 3);
  line(pen, "M0-30Q0-46 6-55", "#5b3a1c", 4.5);
  if (random(0, 1) < 0.6) {
    pen.fillStyle = "#2f8f3e";
    pen.fill(new Path2D("M3-43Q16-66 40-55Q26-34 3-43"));
    line(pen, "M5-44L32-53", "#a4dd8a", 1.2);
  }
}

const BLEMISHES: Record<Defect, (pen: Pen, random: Random) => void> = {
  rot(pen, random) {
    blots(pen, random, 9, 18, 20, ["#4a2a10", "#573214", "#6b4218e0", "#6b421800"]);
    blots(pen, random, 5, 11, 12, ["#170c04", "#241306", "#24130600"]);
  },
  mould(pen, random) {
    blots(pen, random, 8, 18, 21, ["#5d4020", "#5d4020e0", "#5d402000"]);
    blots(pen, random, 60, 22, 6, ["#f6f8f0", "#e9eee2c0", "#e9eee200"]);
    blots(pen, random, 22, 11, 6, ["#5f8a80", "#7ba096c0", "#7ba09600"]);
  },
  worm(pen) {
    for (const [x, y, radius] of [
      [-20, 20, 10],
      [14, 16, 19],
    ] as const) {
      disc(
        pen,
        x,
        y,
        radius,
        glow(pen, x, y, radius, ["#100803", "#1c0f05", "#6b4218", "#6b421800"]),
      );
    }
    const body = "M14 16C8-4 26-8 32 2S48 4 46-12";
    line(pen, body, "#8a5a3c", 13);
    line(pen, body, "#f7dcb8", 10);
    pen.setLineDash([1.2, 5]);
    line(pen, body, "#c2946c", 10, "butt");
    disc(pen, 44, -13, 1.6, "#222");
    disc(pen, 48.5, -13, 1.6, "#222");
  },
};

/** Soft spots, scattered over an apple's cheek. */
function blots(
  pen: Pen,
  random: Random,
  count: number,
  spread: number,
  radius: number,
  colours: string[],
) {
  for (let blot = 0; blot < count; blot++) {
    const [angle, distance] = [random(0, 2 * Math.PI), spread * Math.sqrt(random(0, 1))];
    const [x, y] = [8 + distance * Math.cos(angle), 8 + distance * Math.sin(angle)];
    disc(pen, x, y, radius, glow(pen, x, y, radius, colours));
  }
}

function glow(pen: Pen, x: number, y: number, radius: number, colours: string[]) {
  const gradient = pen.createRadialGradient(x, y, 0, x, y, radius);
  colours.forEach((colour, at) => gradient.addColorStop(at / (colours.length - 1), colour));
  return gradient;
}

function disc(pen: Pen, x: number, y: number, radius: number, fill: string | CanvasGradient) {
  slab(pen, fill, x - radius, y - radius, 2 * radius, 2 * radius, radius);
}

function slab(
  pen: Pen,
  fill: string | CanvasGradient,
  ...shape: [number, number, number, number, number?]
) {
  pen.fillStyle = fill;
  pen.beginPath();
  pen.roundRect(...shape);
  pen.fill();
}

function line(pen: Pen, path: string, colour: string, width: number, cap: CanvasLineCap = "round") {
  Object.assign(pen, { strokeStyle: colour, lineWidth: width, lineCap: cap });
  pen.stroke(new Path2D(path));
}
