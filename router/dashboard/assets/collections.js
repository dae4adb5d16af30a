// One page of collections, of which one may be open to show its chunks by shard.
import { chunkLanes, chunkStrip, wholeStrip } from "./chunks.js";
import { h } from "./dom.js";
import * as format from "./format.js";

const empty = (...text) => h("p.empty", text);

function placementOf({ map, sizes }) {
  if (map && !map.unsplittable) return h("code", map.key);
  return `not sharded, on ${map?.owners[0]?.shard ?? sizes[0].shard}`;
}

function summaryOf(collection, moving) {
  const { ns, map, sizes } = collection;
  const total = (field) => (sizes.length > 0 ? format.sum(sizes.map((size) => size[field])) : null);
  return [
    h(
      "span.title",
      h("bdi.name", ns),
      moving.has(ns) && h("span.tag.active", "moving"),
      map?.jumbo > 0 && h("span.tag.warn", `${map.jumbo} jumbo`),
      h("small.muted", placementOf(collection)),
    ),
    map ? chunkStrip(map) : wholeStrip(sizes[0].shard),
    h(
      "span.number",
      format.bytes(total("bytes")),
      h(
        "small.muted",
        map ? format.plural(map.chunks, "chunk") : `${format.count(total("documents"))} docs`,
      ),
    ),
  ];
}

function openedView(collection, { chunks, controls }) {
  if (chunks.failure) return empty(chunks.failure);
  return chunks.data
    ? chunkLanes(chunks.data, collection.sizes, controls)
    : empty("Reading the map…");
}

function row(collection, view) {
  const { ns, map } = collection;
  const summary = summaryOf(collection, view.moving);
  if (!map) return h("li", { key: ns }, h("div.collection.whole", summary));
  const isOpen = view.opened === ns;
  const attributes = {
    "aria-expanded": String(isOpen),
    onclick: () => view.open(isOpen ? null : ns),
  };
  return h(
    "li",
    { key: ns },
    h("button.collection", attributes, summary),
    isOpen && openedView(collection, view),
  );
}

function pager({ total, pageSize, collections }, { page, turn }) {
  if (page === 0 && total <= pageSize) return null;
  const first = page * pageSize;
  const end = first + collections.length;
  return h(
    "footer",
    h("span.muted", `${format.whole(first + 1)} to ${format.whole(end)} of ${format.whole(total)}`),
    h("button", { disabled: page === 0 && "", onclick: () => turn(null) }, "Previous"),
    h(
      "button",
      {
        disabled: (end >= total || end === first) && "",
        onclick: () => turn(collections.at(-1).ns),
      },
      "Next",
    ),
  );
}

export function collectionsView({ data, failure }, view) {
  if (!data) return empty(failure ?? "Reading the catalog…");
  const gap =
    data.silent.length > 0 &&
    `No answer from ${data.silent.join(", ")}: sizes and unsharded collections there are left out.`;
  const warning = failure ? `This list is out of date. ${failure}` : gap;
  const nothing = view.isFiltered
    ? empty("No collection matches.")
    : empty(
        "No collections yet. ",
        h("code", "sh.shardCollection()"),
        " spreads one over the shards.",
      );
  return [
    warning && h("p.notice", { key: "notice" }, warning),
    data.collections.length > 0
      ? h(
          "ul.rows",
          { key: "rows" },
          data.collections.map((collection) => row(collection, view)),
        )
      : nothing,
    pager(data, view),
  ];
}
