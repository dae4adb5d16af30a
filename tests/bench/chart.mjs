// Draws the ratios in the two tables of docs/performance.md, as docs/performance.svg.
// Usage: node tests/bench/chart.mjs
import { readFileSync, writeFileSync } from "node:fs";

const DOCS = new URL("../../docs/", import.meta.url);
const SHAPES = [
  { heading: "## A router, three config servers and two shards of three", title: "Cluster" },
  { heading: "## One member", title: "One member" },
];
const TICKS = [1, 2, 5, 10, 20, 50, 100];
const [LABEL_WIDTH, PANEL_WIDTH, PANEL_GAP, TOP, ROW_HEIGHT] = [140, 320, 50, 76, 20];
const [MET, MISSED, NO_GOAL] = ["#2a7ab0", "#d9822b", "#8a99a6"];

// The rows that have a ratio, by name.
function readTable(page, heading) {
  const rows = new Map();
  for (const line of page.split(`${heading}\n`)[1].split("\n## ")[0].split("\n")) {
    const cells = line.split("|").map((cell) => cell.trim());
    const [ratio, goal] = cells.slice(-3, -1);
    if (/^[\d.]+x$/.test(ratio)) rows.set(cells[1], { ratio, goal });
  }
  return rows;
}

const text = (x, y, words, attributes = "") => `<text x="${x}" y="${y}" ${attributes}>${words}</text>`;
const line = (x, from, to, stroke) => `<path d="M${x} ${from}V${to}" stroke="${stroke}"/>`;

function drawPanel(left, title, names, rows) {
  const xOf = (ratio) => Math.round(left + (PANEL_WIDTH * Math.log(ratio)) / Math.log(TICKS.at(-1)));
  const bottom = TOP + names.length * ROW_HEIGHT;
  const parts = [text(left, TOP - 26, title, 'font-weight="bold"')];
  for (const tick of TICKS) {
    parts.push(line(xOf(tick), TOP - 4, bottom, "#dde3e8"));
    parts.push(text(xOf(tick), TOP - 9, `${tick}x`, 'text-anchor="middle" fill="#66727d"'));
  }
  for (const [name, { ratio, goal }] of rows) {
    const top = TOP + names.indexOf(name) * ROW_HEIGHT;
    const end = xOf(parseFloat(ratio));
    const goalAt = goal ? xOf(parseFloat(goal)) : left;
    let colour = NO_GOAL;
    if (goal) colour = goal.includes("missed") ? MISSED : MET;
    parts.push(`<path d="M${left} ${top + 10}H${end}" stroke="${colour}" stroke-width="12"/>`);
    if (goal) parts.push(line(goalAt, top + 1, top + 19, "#111"));
    parts.push(text(Math.max(end, goalAt) + 5, top + 14, ratio));
  }
  return parts;
}

const page = readFileSync(new URL("performance.md", DOCS), "utf8");
const tables = SHAPES.map(({ heading }) => readTable(page, heading));
const names = [...new Set(tables.flatMap((table) => [...table.keys()]))];
const width = LABEL_WIDTH + SHAPES.length * (PANEL_WIDTH + PANEL_GAP);
const height = TOP + names.length * ROW_HEIGHT + 12;
const parts = [
  `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}"` +
    ' font-family="sans-serif" font-size="12">',
  '<rect width="100%" height="100%" fill="#fff"/>',
  text(12, 22, "Times better than MongoDB, on a log scale. A stroke marks the goal; orange misses it."),
  ...names.map((name, at) => text(LABEL_WIDTH - 10, TOP + at * ROW_HEIGHT + 14, name, 'text-anchor="end"')),
  ...SHAPES.flatMap(({ title }, at) =>
    drawPanel(LABEL_WIDTH + at * (PANEL_WIDTH + PANEL_GAP), title, names, tables[at]),
  ),
  "</svg>\n",
];
writeFileSync(new URL("performance.svg", DOCS), parts.join("\n"));
