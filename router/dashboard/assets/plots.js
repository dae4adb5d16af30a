// Operation rates, stacked, and latency percentiles on a logarithmic scale. The pointer picks one
// time in all the plots, and the legends give the values there, or else the latest.
import { h, shareAcross } from "./dom.js";
import * as format from "./format.js";
import { swatch } from "./shards.js";

// The drawing is stretched to its box, so these only set its precision.
const WIDTH = 1000;
const HEIGHT = 1000;

const LATENCY_TITLES = {
  reads: "Read latency",
  writes: "Write latency",
  transactions: "Latency in transactions",
};

const isValue = (value) => value !== null;
const hasValues = (values) => values.some(isValue);

function linearScale(most) {
  const power = 10 ** Math.floor(Math.log10(Math.max(most, 1) / 4));
  const step = [1, 2, 2.5, 5, 10].find((factor) => factor * power * 4 >= Math.max(most, 1)) * power;
  const steps = Math.max(Math.ceil(most / step), 2);
  const ticks = Array.from({ length: steps + 1 }, (_, i) => i * step);
  return { ticks, share: (value) => value / ticks.at(-1) };
}

function logarithmicScale(values) {
  const powers = values.length > 0 ? values.map(Math.log10) : [2, 5];
  const low = Math.floor(Math.min(...powers));
  const high = Math.max(Math.ceil(Math.max(...powers)), low + 2);
  return {
    ticks: Array.from({ length: high - low + 1 }, (_, i) => 10 ** (low + i)),
    share: (value) => (Math.log10(value) - low) / (high - low),
  };
}

const shareOfTime = (times, i) => (times[i] - times[0]) / (times.at(-1) - times[0] || 1);

// A null value gives a null point.
function pointsOf(times, values, scale) {
  return values.map((value, i) => {
    if (value === null) return null;
    const [x, y] = [shareOfTime(times, i) * WIDTH, (1 - scale.share(value)) * HEIGHT];
    return `${x.toFixed(1)},${y.toFixed(1)}`;
  });
}

// A point with no neighbour is a line of no length, whose round ends make a dot.
function line(points, colour) {
  const steps = points.map((point, i) => point && (points[i - 1] ? `L${point}` : `M${point}`));
  const lone = points.filter((point, i) => point && !points[i - 1] && !points[i + 1]);
  const style = { stroke: colour };
  return [
    h("path.line", { d: steps.join(""), style }),
    h("path.line.dots", { d: lone.map((point) => `M${point}h0`).join(""), style }),
  ];
}

function band(top, bottom, colour) {
  const outline = [...top, ...bottom.toReversed()];
  return h("path.band", { d: `M${outline.join("L")}Z`, style: { fill: colour } });
}

function plot({ title, series, scale, label, shapes, emptyText }, times, pointer) {
  const picked = pointer.share === null ? null : Math.round(pointer.share * (times.length - 1));
  const shown = (values) => (picked === null ? values.findLast(isValue) : values[picked]);
  const tick = (value) =>
    h(
      "div.tick",
      { style: { bottom: format.percent(scale.share(value)) } },
      h("span", label(value)),
    );
  const entry = ({ name, colour, values }) =>
    h("li", swatch(colour), h("span.muted", name), h("b", label(shown(values))));
  return h(
    "figure.card.plot",
    { key: title },
    h(
      "figcaption",
      h("h3", title),
      picked !== null && h("time.muted", format.clock(times[picked])),
    ),
    h(
      "div.canvas",
      {
        onpointermove: (event) => pointer.move(shareAcross(event)),
        onpointerleave: () => pointer.move(null),
      },
      h("div", scale.ticks.map(tick)),
      h(
        "svg",
        {
          viewBox: `0 0 ${WIDTH} ${HEIGHT}`,
          preserveAspectRatio: "none",
          role: "img",
          "aria-label": title,
        },
        shapes,
      ),
      series.length === 0 && h("p.nothing", h("span", emptyText)),
      picked !== null &&
        h("i.hair", { style: { left: format.percent(shareOfTime(times, picked)) } }),
    ),
    h(
      "div.times",
      [0, times.length >> 1, -1].map((i) => h("span", format.clock(times.at(i)))),
    ),
    h("ul.legend", series.map(entry)),
  );
}

function ratePlot(rates, times) {
  const series = Object.entries(rates)
    .map(([name, values]) => ({ name, values, colour: `var(--${name})` }))
    .filter(({ values }) => values.some(Boolean));
  const levels = [times.map(() => 0)];
  for (const { values } of series) levels.push(levels.at(-1).map((below, i) => below + values[i]));
  const scale = linearScale(Math.max(...levels.at(-1)));
  const edges = levels.map((values) => pointsOf(times, values, scale));
  const shapes = series.map(({ colour }, i) => band(edges[i + 1], edges[i], colour));
  const emptyText = "No reads or writes";
  return { title: "Operations a second", series, scale, label: format.count, shapes, emptyText };
}

function latencyPlot(group, percentiles, times) {
  const series = Object.entries(percentiles)
    .map(([name, values]) => ({ name, values, colour: `var(--${name})` }))
    .filter(({ values }) => hasValues(values));
  const scale = logarithmicScale(series.flatMap(({ values }) => values).filter(Boolean));
  const shapes = series.map(({ values, colour }) => line(pointsOf(times, values, scale), colour));
  const title = LATENCY_TITLES[group];
  return { title, series, scale, label: format.micros, shapes, emptyText: `No ${group}` };
}

// `pointer` is { share, move(share) }, with a null share while it is outside the plots.
export function plotsView({ times, rates, latencies }, pointer) {
  const groups = Object.entries(latencies).filter(
    ([group, { p50 }]) => group !== "transactions" || hasValues(p50),
  );
  return [
    ratePlot(rates, times),
    ...groups.map(([group, percentiles]) => latencyPlot(group, percentiles, times)),
  ].map((contents) => plot(contents, times, pointer));
}
