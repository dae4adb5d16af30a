// The changes to the cluster that are under way, and the last moves of data.
import { h } from "./dom.js";
import * as format from "./format.js";
import { shardLabel } from "./shards.js";

const RANGE_MOVE = "moveChunk.from";
const MAX_ROWS = 4; // Finished ones only fill up to this.
const REASONS = {
  chunksImbalance: "to even out sizes",
  hotRange: "to spread load",
  zoneViolation: "for its zone",
  draining: "to drain",
};

export const movingCollections = (cluster) =>
  new Set(cluster?.catalog?.changes.filter(({ to, key }) => to || key).map(({ ns }) => ns));

function progressOf(change, cluster) {
  if (change.committed) return { text: "handing over" };
  const recipients = cluster.sets.filter((set) => !change.to || set.name === change.to);
  const work = recipients
    .flatMap((set) => set.work)
    .filter(({ ns }) => ns === change.ns || ns.startsWith(`${change.ns}.`));
  if (work.length === 0) return { text: "preparing" };
  const total = (field) => format.sum(work.map((part) => part[field]));
  const phase = work.some(({ state }) => state === "cloning") ? "copying" : "catching up";
  return {
    text: `${phase}: ${format.count(total("documents"))} documents, ${format.bytes(total("bytes"))}`,
    share: total("expected") > 0 ? Math.min(total("documents") / total("expected"), 1) : undefined,
  };
}

function describe(change, when) {
  const keys = change.min ? `${change.min} → ${change.max}` : change.key;
  return [
    h("p.split", h("bdi.name", change.ns), h("span.muted", when)),
    h(
      "p.route",
      change.to && [shardLabel(change.from), h("span.muted", "→"), shardLabel(change.to)],
      h("span.muted", change.kind === RANGE_MOVE ? REASONS[change.reason] : change.kind),
    ),
    keys && h("code.keys.muted", { title: keys }, keys),
  ];
}

const keyOf = ({ ns, time, from, min }) => `${ns} ${time} ${from} ${min}`;

function activeRow(change, cluster) {
  const { text, share } = progressOf(change, cluster);
  const bar =
    share === undefined ? h("i.unknown") : h("i", { style: { width: format.percent(share) } });
  return h(
    "li.change.active",
    { key: keyOf(change) },
    describe(change, `for ${format.age((cluster.time - change.time) / 1000)}`),
    h("div.progress", bar),
    h("small", text),
  );
}

function finishedRow(change, cluster) {
  return h(
    "li.change",
    { key: keyOf(change) },
    describe(change, `${format.age((cluster.time - change.time) / 1000)} ago`),
    change.errmsg && h("small.bad", `Failed: ${change.errmsg}`),
  );
}

export function migrationsView(cluster) {
  if (!cluster.catalog) return h("p.empty", "The config servers do not answer.");
  const { changes } = cluster.catalog;
  const finished = cluster.catalog.finished.slice(0, Math.max(MAX_ROWS - changes.length, 0));
  return [
    changes.length > 0
      ? h(
          "ul.rows",
          { key: "active" },
          changes.map((change) => activeRow(change, cluster)),
        )
      : h("p.empty", { key: "none" }, "Nothing is moving."),
    finished.length > 0 && [
      h("h3.divider", { key: "divider" }, "Recent"),
      h(
        "ul.rows",
        { key: "finished" },
        finished.map((change) => finishedRow(change, cluster)),
      ),
    ],
  ];
}
