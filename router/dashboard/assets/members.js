// A card for each replica set, and one for the routers.
import { h } from "./dom.js";
import * as format from "./format.js";
import * as health from "./health.js";
import { byName, shardLabel } from "./shards.js";

// Beyond these, a shard is shown only on request or if it is in trouble.
const USUAL_SHARDS = 10;

function detailsOf(member) {
  if (member.failure) return member.failure;
  const { storage } = member;
  return [
    `${member.host}, version ${member.version}, up ${format.age(member.uptimeSeconds)}`,
    format.plural(member.connections, "connection"),
    storage && `${format.bytes(storage.fileBytes + member.replication.logBytes)} on disk`,
    storage && `${format.bytes(member.diskSpace.freeBytes)} free`,
  ]
    .filter(Boolean)
    .join("\n");
}

function lagCell(set, member) {
  if (set.role === "routers") return h("td.number", format.count(member.connections));
  const millis = health.progressOf(set, member)?.lagMillis;
  return h(
    "td.number.lag",
    { class: millis >= health.LAGGING_MILLIS && "warn" },
    format.millis(millis),
  );
}

function memberRow(set, member) {
  const state = health.stateOf(member);
  const level = health.troubleOf(set, member) ? "warn" : "good";
  return h(
    "tr",
    { key: member.address, title: detailsOf(member) },
    h("td.address", h("i.light", { class: member.failure ? "bad" : level }), member.address),
    h("td", h("span.state", { class: state }, member.self ? "this one" : state)),
    lagCell(set, member),
    h("td.number", format.count(member.perSecond)),
    h("td.number.optional", format.bytes(member.residentBytes)),
  );
}

function setCard(set) {
  const storage = health.primaryOf(set)?.storage;
  const level = health.problemsOfSet(set)[0]?.level;
  return h(
    "article.card.set",
    { key: `${set.role} ${set.name}`, class: level },
    h(
      "header",
      h("h3", set.role === "shard" ? shardLabel(set.name) : health.titleOf(set)),
      level === "bad" && h("span.tag.bad", "no primary"),
      set.draining && h("span.tag.warn", "draining"),
      set.zones.map((zone) => h("span.tag", { title: "Zone" }, zone)),
      set.role === "shard" && storage && h("span.size.muted", format.bytes(storage.dataBytes)),
    ),
    h(
      "table",
      h(
        "thead",
        h(
          "tr",
          h("th", "Address"),
          h("th", "State"),
          h("th.number", set.role === "routers" ? "Clients" : "Lag"),
          h("th.number", "Ops/s"),
          h("th.number.optional", "Memory"),
        ),
      ),
      h(
        "tbody",
        set.members.map((member) => memberRow(set, member)),
      ),
    ),
  );
}

export function membersView(cluster, { showsAll, toggleAll }) {
  const shards = health.shardsOf(cluster).sort((a, b) => byName(a.name, b.name));
  const shown = shards.filter(
    (set, i) => showsAll || i < USUAL_SHARDS || health.problemsOfSet(set).length > 0,
  );
  return [
    h("div.sets", [...shown, cluster.sets.at(-1), cluster.sets[0]].map(setCard)),
    shards.length > USUAL_SHARDS &&
      h(
        "button.more",
        { onclick: toggleAll },
        showsAll ? "Show fewer" : `Show all ${shards.length} shards`,
      ),
  ];
}
