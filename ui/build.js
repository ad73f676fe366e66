// Bundles each src/pages/NAME into NAME.html, NAME.js and NAME.css, in the folder given (or dist).
import { copyFileSync, readdirSync } from "node:fs";
import { buildSync } from "esbuild";

const outdir = process.argv[2] ?? "dist";
const pages = readdirSync("src/pages");

buildSync({
  entryPoints: pages.map((name) => ({ in: `src/pages/${name}/main.tsx`, out: name })),
  outdir,
  bundle: true,
  minify: true,
  format: "esm",
  target: "es2022",
});
for (const name of pages) copyFileSync(`src/pages/${name}/index.html`, `${outdir}/${name}.html`);
