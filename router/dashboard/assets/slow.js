// Slow commands of the routers and the members: the running ones, and then the newest.
import { h } from "./dom.js";
import * as format from "./format.js";
import { shardLabel } from "./shards.js";

const USUAL_ROWS = 8;

export const isRunning = (slow) => slow.opid !== undefined;
const keyOf = (slow) => `${slow.address} ${slow.opid ?? `${slow.time} ${slow.number}`}`;

function factsOf(slow) {
  // Through a router, a shard's operation goes by the shard's name and its own number.
  const id = slow.role === "shard" ? JSON.stringify(`${slow.set}:${slow.opid}`) : slow.opid;
  const facts = {
    Process: slow.address,
    Client: [slow.client, slow.appName].filter(Boolean).join(", "),
    User: slow.user,
    Plan: slow.planSummary,
    "Keys examined": slow.keysExamined?.toLocaleString("en-US"),
    "Documents examined": slow.docsExamined?.toLocaleString("en-US"),
    Returned: slow.nreturned?.toLocaleString("en-US"),
    Error: slow.errName,
    "Operation id": isRunning(slow) ? String(id) : undefined,
  };
  const known = Object.entries(facts).filter(([, value]) => value);
  return h(
    "dl",
    known.map(([name, value]) => h("div", h("dt.muted", name), h("dd", value))),
  );
}

function row(slow, longest, { opened, open }) {
  const key = keyOf(slow);
  const isOpen = opened === key;
  return h(
    "li",
    { key },
    h(
      "button.operation",
      { "aria-expanded": String(isOpen), onclick: () => open(isOpen ? null : key) },
      h(
        "span.when",
        isRunning(slow)
          ? h("span.tag.active", "running")
          : h("time.muted", format.clock(slow.time)),
      ),
      h("b.number.took", format.millis(slow.millis)),
      h("span.meter", h("i", { style: { width: format.percent(slow.millis / longest) } })),
      h(
        "span.where",
        slow.role === "shard"
          ? shardLabel(slow.set)
          : h("span.muted", slow.role === "config" ? "config" : "router"),
      ),
      h("span.what", slow.name, " ", h("bdi.name", slow.ns)),
      h(
        "span.command",
        slow.errName && h("span.tag.bad", slow.errName),
        slow.planSummary?.includes("COLLSCAN") && h("span.tag.warn", "full scan"),
        h("code.muted", slow.command),
      ),
    ),
    isOpen && h("div.facts", h("pre", slow.command), factsOf(slow)),
  );
}

export function slowView(all, view) {
  if (all.length === 0) return h("p.empty", "No command has been slow.");
  const isShown = (slow, i) => view.showsAll || i < USUAL_ROWS || keyOf(slow) === view.opened;
  const shown = all.filter(isShown);
  const longest = Math.max(...shown.map(({ millis }) => millis), 1);
  return [
    h(
      "ul.rows",
      shown.map((slow) => row(slow, longest, view)),
    ),
    all.length > USUAL_ROWS &&
      h(
        "footer",
        h(
          "button",
          { onclick: view.toggleAll },
          view.showsAll ? "Show fewer" : `Show all ${all.length}`,
        ),
      ),
  ];
}
