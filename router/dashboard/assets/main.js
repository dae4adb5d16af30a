// Holds what the visitor has chosen, polls the router while the page is seen, and draws.
import { collectionsView } from "./collections.js";
import { byId, h, show } from "./dom.js";
import { Feed } from "./feed.js";
import * as format from "./format.js";
import { shardsOf } from "./health.js";
import { membersView } from "./members.js";
import { migrationsView, movingCollections } from "./migrations.js";
import { plotsView } from "./plots.js";
import { byName, colourOf } from "./shards.js";
import { slowView } from "./slow.js";
import { figuresView, verdictOf, verdictView } from "./summary.js";

const CLUSTER_PERIOD_MS = 2000;
const MAP_PERIOD_MS = 4000;
const TYPING_PAUSE_MS = 150;
const WINDOW_MINUTES = [2, 10, 30];

const state = {
  paused: false,
  minutes: WINDOW_MINUTES[0],
  pointer: null,
  allShards: false,
  pageStarts: [""], // The name after which each page begins, up to the one that is shown.
  collection: null,
  zoom: {},
  cell: null,
  slow: null,
  allSlow: false,
};

const clusterQuery = () => ({ window: state.minutes * 60, set: byId("plotted").value });
const collectionsQuery = () => ({
  search: byId("search").value,
  sharded: Number(byId("sharded").checked),
  after: state.pageStarts.at(-1),
});
const chunksQuery = () => state.collection && { ns: state.collection, ...state.zoom };

const cluster = new Feed("api/cluster", CLUSTER_PERIOD_MS, clusterQuery, draw);
const collections = new Feed("api/collections", MAP_PERIOD_MS, collectionsQuery, draw);
const chunks = new Feed("api/chunks", MAP_PERIOD_MS, chunksQuery, draw);

// `feed` is the one whose query the change alters, if any.
function change(fields, feed) {
  Object.assign(state, fields);
  feed?.refresh();
  draw();
}

function drawLoad(shards) {
  const option = (name) => h("option", { key: name, value: name }, name);
  show("plotted", h("option", { value: "" }, "Routers"), shards.map(option));
  const choice = (minutes) =>
    h(
      "button",
      {
        "aria-pressed": String(minutes === state.minutes),
        onclick: () => change({ minutes }, cluster),
      },
      `${minutes} min`,
    );
  show("windows", WINDOW_MINUTES.map(choice));
  drawPlots();
}

function drawPlots() {
  const move = (share) => {
    state.pointer = share;
    drawPlots();
  };
  show("plots", plotsView(cluster.data.plots, { share: state.pointer, move }));
}

function drawCollections() {
  const { pageStarts } = state;
  const query = collectionsQuery();
  const view = {
    isFiltered: query.search !== "" || query.sharded === 1,
    moving: movingCollections(cluster.data),
    page: pageStarts.length - 1,
    turn: (after) => {
      // A second click may come before the next page does.
      if (after === pageStarts.at(-1)) return;
      change({ pageStarts: after ? [...pageStarts, after] : pageStarts.slice(0, -1) }, collections);
    },
    opened: state.collection,
    open: (collection) => {
      Object.assign(chunks, { data: null, failure: null });
      change({ collection, zoom: {}, cell: null }, chunks);
    },
    chunks,
    controls: {
      cell: state.cell,
      pick: (cell) => cell !== state.cell && change({ cell }),
      zoom: (zoom) => change({ zoom, cell: null }, chunks),
    },
  };
  show("collections", collectionsView(collections, view));
}

function drawCluster(data) {
  const shards = shardsOf(data)
    .map(({ name }) => name)
    .sort(byName);
  shards.forEach(colourOf); // Colours go to the shards in this order.
  show("identity", `${data.router} · ${data.version}`);
  show("freshness", `${state.paused ? "Paused at" : "Updated"} ${format.clock(data.time)}`);
  show("figures", figuresView(data));
  drawLoad(shards);
  const toggleShards = () => change({ allShards: !state.allShards });
  show("members", membersView(data, { showsAll: state.allShards, toggleAll: toggleShards }));
  drawCollections();
  show("balancer", data.catalog && `Balancer ${data.catalog.balancer}`);
  show("migrations", migrationsView(data));
  const slowControls = {
    opened: state.slow,
    open: (slow) => change({ slow }),
    showsAll: state.allSlow,
    toggleAll: () => change({ allSlow: !state.allSlow }),
  };
  show("slow", slowView(data.slow, slowControls));
}

function draw() {
  const verdict = verdictOf(cluster);
  show("verdict", verdictView(verdict, cluster));
  document.title = ["bad", "warn"].includes(verdict.level) ? `(!) ${verdict.headline}` : "Ostraca";
  document.body.classList.toggle("loaded", cluster.data !== null);
  document.body.classList.toggle("stale", cluster.failure !== null);
  if (cluster.data) drawCluster(cluster.data);
}

function poll() {
  for (const feed of [cluster, collections, chunks]) feed.run(!state.paused && !document.hidden);
}

function togglePause() {
  change({ paused: !state.paused });
  byId("pause").ariaPressed = String(state.paused);
  poll();
}

function toggleTheme() {
  const { dataset } = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  dataset.theme = (dataset.theme ?? system) === "dark" ? "light" : "dark";
  if (dataset.theme === system) localStorage.removeItem("theme");
  else localStorage.setItem("theme", dataset.theme);
}

let typing = 0;
function filterCollections() {
  clearTimeout(typing);
  typing = setTimeout(() => change({ pageStarts: [""] }, collections), TYPING_PAUSE_MS);
}

byId("pause").onclick = togglePause;
byId("theme").onclick = toggleTheme;
byId("plotted").onchange = () => cluster.refresh();
byId("search").oninput = filterCollections;
byId("sharded").onchange = filterCollections;
document.addEventListener("visibilitychange", poll);
const theme = localStorage.getItem("theme");
if (theme) document.documentElement.dataset.theme = theme;
draw();
poll();
