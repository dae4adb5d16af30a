// The top of the page: whether all is well, and the main figures.
import { h } from "./dom.js";
import * as format from "./format.js";
import { LAGGING_MILLIS, primaryOf, problemsOf, progressOf, shardsOf } from "./health.js";
import { isRunning } from "./slow.js";

const MAX_PROBLEMS = 6;
const STALLED_MILLIS = 5000;

export function verdictOf({ data: cluster, failure }) {
  if (failure) {
    const stale = cluster && `What is shown dates from ${format.clock(cluster.time)}.`;
    return { level: "bad", headline: failure, note: stale, details: [] };
  }
  if (!cluster) return { level: "idle", headline: "Asking the cluster…", details: [] };
  const members = cluster.sets.flatMap((set) => set.members);
  const answering = members.filter((member) => !member.failure).length;
  const note = `${answering} of ${members.length} processes answer`;
  const [worst, ...others] = problemsOf(cluster);
  if (!worst) return { level: "good", headline: "The cluster is healthy", note, details: [] };
  const details = others.slice(0, MAX_PROBLEMS).map(({ text }) => text);
  if (others.length > MAX_PROBLEMS) details.push(`and ${others.length - MAX_PROBLEMS} more`);
  return { level: worst.level, headline: worst.text, note, details };
}

// The list of slow commands is far down the page.
function stallOf({ data, failure }) {
  const [longest] = failure ? [] : (data?.slow ?? []);
  if (!longest || !isRunning(longest) || longest.millis < STALLED_MILLIS) return null;
  return h("a", { href: "#slow-title" }, "A command is running long");
}

export function verdictView({ level, headline, note, details }, feed) {
  return h(
    "div.verdict",
    { class: level },
    h("p", h("i.light"), h("strong", headline), h("span.muted", note), stallOf(feed)),
    details.length > 0 &&
      h(
        "ul",
        details.map((text) => h("li", text)),
      ),
  );
}

function figure(label, value, note, level) {
  return h(
    "div.figure",
    h("span.muted", label),
    h("strong", { class: level }, value),
    h("small", note),
  );
}

function lagFigure(cluster) {
  const lags = cluster.sets.flatMap((set) =>
    set.members.map((member) => ({ set, millis: progressOf(set, member)?.lagMillis })),
  );
  const [worst] = lags.filter((lag) => lag.millis >= 0).sort((a, b) => b.millis - a.millis);
  if (!worst) return figure("Longest lag", format.NOTHING, "no secondaries");
  const note = worst.millis > 0 ? `in ${worst.set.name}` : "all are caught up";
  const level = worst.millis >= LAGGING_MILLIS && "warn";
  return figure("Longest lag", format.millis(worst.millis), note, level);
}

function dataFigure(cluster) {
  const stores = shardsOf(cluster).map((set) => primaryOf(set)?.storage);
  const total = (field) => format.sum(stores.map((storage) => storage?.[field]));
  const note = stores.includes(undefined)
    ? "on the shards that answer"
    : `${format.count(total("documents"))} documents`;
  return figure("Data", format.bytes(total("dataBytes")), note);
}

export function figuresView(cluster) {
  const routers = cluster.sets[0].members;
  const total = (field) => format.sum(routers.map((router) => router[field]));
  const { catalog } = cluster;
  const through = `through ${format.plural(routers.length, "router")}`;
  return [
    figure("Operations a second", format.count(total("perSecond")), through),
    figure("Connections", format.count(total("connections")), "to the routers"),
    lagFigure(cluster),
    dataFigure(cluster),
    figure(
      "Chunks",
      catalog ? format.whole(catalog.chunks) : format.NOTHING,
      `on ${format.plural(shardsOf(cluster).length, "shard")}`,
    ),
  ];
}
