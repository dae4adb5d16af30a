// Draws a map of chunks: the key space from left to right, in cells of one or more chunks. A shard
// fills as much of a cell's height as it has of the cell's chunks.
import { h, shareAcross } from "./dom.js";
import * as format from "./format.js";
import { byName, colourOf, shardLabel } from "./shards.js";

const MAX_SEPARATED_CELLS = 100;
const GAP_SHARE = 0.003; // Of the whole width.
const ZOOM_REACH = 5; // Cells on either side.
const STEPS = { ArrowLeft: -1, ArrowRight: 1 };

// For each cell, [{ shard, chunks, share }].
function cellsOf({ cells, owners, starts }) {
  return cells.map((numbers, i) =>
    Array.from({ length: numbers.length / 2 }, (_, part) => {
      const [owner, chunks] = numbers.slice(2 * part);
      return { shard: owners[owner].shard, chunks, share: chunks / (starts[i + 1] - starts[i]) };
    }),
  );
}

// One path for each shard, however many cells there are.
function strip(cells) {
  const separated = cells.length <= MAX_SEPARATED_CELLS;
  const width = separated ? 1 - cells.length * GAP_SHARE : 1;
  const paths = new Map();
  cells.forEach((parts, x) => {
    let y = 1;
    for (const { shard, share } of parts) {
      paths.set(shard, `${paths.get(shard) ?? ""}M${x},${y}h${width}v${-share}h${-width}z`);
      y -= share;
    }
  });
  return h(
    "svg.strip",
    {
      viewBox: `0 0 ${cells.length - 1 + width} 1`,
      preserveAspectRatio: "none",
      "aria-hidden": "true",
    },
    [...paths].map(([shard, d]) => h("path", { d, style: { fill: colourOf(shard) } })),
  );
}

export const chunkStrip = (map) => strip(cellsOf(map));
export const wholeStrip = (shard) => strip([[{ shard, share: 1 }]]);

function describeCell(map, cell) {
  const [first, end] = map.starts.slice(cell, cell + 2);
  const parts = cellsOf(map)[cell];
  const which =
    end - first === 1
      ? `Chunk ${format.whole(end)} on ${parts[0].shard}`
      : `Chunks ${format.whole(first + 1)} to ${format.whole(end)}`;
  return [h("b", which), " ", h("code", `${map.bounds[cell]} → ${map.bounds[cell + 1]}`)];
}

function laneEvents(map, canZoom, { cell, pick, zoom }) {
  const count = map.cells.length;
  const zoomAt = (centre) =>
    canZoom &&
    zoom({
      first: map.starts[Math.max(centre - ZOOM_REACH, 0)],
      end: map.starts[Math.min(centre + ZOOM_REACH + 1, count)],
    });
  const cellAt = (event) => Math.floor(shareAcross(event) * count);
  return {
    onpointermove: (event) => pick(cellAt(event)),
    onpointerleave: (event) => event.pointerType === "mouse" && pick(null),
    onclick: (event) => (canZoom ? zoomAt(cellAt(event)) : pick(cellAt(event))),
    onkeydown: (event) => {
      const step = STEPS[event.key];
      if (step) pick(((cell ?? (step > 0 ? -1 : 0)) + step + count) % count);
      if (event.key === "Enter" && cell !== null) zoomAt(cell);
    },
  };
}

// A lane for each shard. `controls` is { cell, pick(cell), zoom({ first, end }) }.
export function chunkLanes(map, sizes, controls) {
  const cells = cellsOf(map);
  const owners = map.owners.toSorted((a, b) => byName(a.shard, b.shard));
  const mapped = map.starts.at(-1) - map.starts[0];
  const canZoom = mapped > MAX_SEPARATED_CELLS;
  const cell = controls.cell < cells.length ? controls.cell : null;
  const marker = cell !== null && {
    left: format.percent(cell / cells.length),
    width: format.percent(1 / cells.length),
  };
  const lane = ({ shard }) =>
    strip(cells.map((parts) => parts.filter((part) => part.shard === shard)));
  const name = ({ shard, chunks }) =>
    h("div", shardLabel(shard), h("span.muted.optional", format.plural(chunks, "chunk")));
  const size = ({ shard }) =>
    h("div", format.bytes(sizes.find((entry) => entry.shard === shard)?.bytes));
  const hint = canZoom
    ? "Point at the map for its keys, and click to zoom."
    : "Point at a chunk for its keys.";
  return h(
    "div.lanes",
    h("div.names", owners.map(name)),
    h(
      "div.tracks",
      {
        class: canZoom && "zooms",
        tabindex: 0,
        "aria-label": "The chunks by shard. The arrow keys pick one, and Enter zooms.",
        ...laneEvents(map, canZoom, controls),
      },
      owners.map(lane),
      marker && h("i.marker", { style: marker }),
    ),
    h("div.number", owners.map(size)),
    h(
      "p.reading",
      h("span", cell === null ? h("span.muted", hint) : describeCell(map, cell)),
      mapped < map.chunks &&
        h("button", { onclick: () => controls.zoom({}) }, `Zoom out from ${format.whole(mapped)}`),
    ),
  );
}
