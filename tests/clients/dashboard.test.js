// Drives the router's dashboard in headless Chromium.
import assert from "node:assert/strict";
import { test } from "node:test";

import { shows, withPage } from "./browser.js";
import { eventually, get, nodesOf, withClient } from "./http.js";
import { withCluster } from "./servers.js";

const TAG = "<img src=x onerror=alert(1)>";
const MANY_CHUNKS = 1000;
const PLAIN_COLLECTIONS = 15;

// What no step may cause.
function watchForFaults(page, origin) {
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("dialog", (dialog) => faults.push(`a script ran: ${dialog.message()}`));
  page.on("request", (request) => request.url().startsWith(origin) || faults.push(request.url()));
  page.on(
    "console",
    (message) => /Content.Security|Trusted/.test(message.text()) && faults.push(message.text()),
  );
  return faults;
}

const hasCount = (locator, count) =>
  eventually(async () => assert.equal(await locator.count(), count));

const steps = {
  async "shows a new cluster"({ page, output, httpPort }) {
    assert.ok(output.includes(`The dashboard is at http://127.0.0.1:${httpPort}/`));
    await shows(page, "#verdict", "10 of 10 processes answer");
    await hasCount(page.locator(".state.primary"), 3);
    await hasCount(page.locator(".lag", { hasText: /\d/ }), 6);
    await shows(page, "#collections", "No collections yet");
    await shows(page, "#migrations", "Nothing is moving");
    await shows(page, "#plots", "No reads or writes");
  },

  async "shows a name like a tag as text"({ page, client, admin }) {
    await admin({ balancerStop: 1 });
    await admin({ enableSharding: "shop", primaryShard: "shard0" });
    await admin({ shardCollection: `shop.${TAG}`, key: { "<b>": 1 } });
    await admin({ split: `shop.${TAG}`, middle: { "<b>": "</script><i>" } });
    await client
      .db("shop")
      .collection(TAG)
      .insertMany([{ "<b>": 1 }, { "<b>": "z" }]);
    await shows(page, "#collections .collection", "2 chunks");
    assert.equal(await page.locator("#collections .name").textContent(), `shop.${TAG}`);
    await page.locator("button.collection").click();
    await page.locator(".tracks").hover({ position: { x: 3, y: 3 } });
    await shows(page, ".reading", 'Chunk 1 on shard0 { <b>: MinKey } → { <b>: "</script><i>" }');
    assert.equal(await page.locator("main img, main script").count(), 0);
    await page.locator("button.collection").click();
  },

  async "follows a migration and a running command"({ page, client, admin, nodes }) {
    const { address } = nodes.find(
      ({ name, state }) => name.startsWith("shard1") && state === "primary",
    );
    await admin({ enableSharding: "annex", primaryShard: "shard1" });
    await withClient(`mongodb://${address}/?directConnection=true`, async (recipient) => {
      await recipient.db("admin").command({ fsync: 1, lock: true });
      const held = [
        admin({ moveChunk: `shop.${TAG}`, find: { "<b>": "z" }, to: "shard1" }),
        client.db("annex").collection("held").insertOne({}),
      ];
      try {
        await shows(page, ".change.active", `shop.${TAG}`);
        await shows(page, ".change.active", /shard0.*shard1.*copying/);
        await shows(page, ".collection", "moving");
        await shows(page, ".operation", /running.*shard1.*insert annex\.held/);
      } finally {
        await recipient.db("admin").command({ fsyncUnlock: 1 });
        await Promise.all(held);
      }
      const { shardingStatistics } = await recipient.db("admin").command({ serverStatus: 1 });
      assert.equal(shardingStatistics.rangesReceived, 1);
      assert.equal(shardingStatistics.countDocsClonedOnRecipient, 1);
    });
    await shows(page, ".change:not(.active)", `shop.${TAG}`);
    await hasCount(page.locator(".collection", { hasText: TAG }).locator("path"), 2);
  },

  async "lists slow operations of the router and the shards"({ page, client, nodes }) {
    const { address } = nodes.find(
      ({ name, state }) => name.startsWith("shard0") && state === "primary",
    );
    await withClient(`mongodb://${address}/?directConnection=true`, async (shard) => {
      const setSlow = (slowCommandMillis) =>
        Promise.all(
          [client, shard].map((each) =>
            each.db("admin").command({ setParameter: 1, slowCommandMillis }),
          ),
        );
      await setSlow(0);
      await client
        .db("shop")
        .collection(TAG)
        .find({ glaze: "<script>alert(2)</script>" })
        .toArray();
      await setSlow(100);
    });
    await shows(page, ".operation", /router.*find shop.<img.*<script>alert/);
    await page.locator(".operation", { hasText: /shard0.*find shop.<img.*full scan/ }).click();
    await shows(page, ".facts", /<script>alert\(2\)<\/script>.*PlanCOLLSCAN/);
    assert.equal(await page.locator("main img, main script").count(), 0);
  },

  async "plots what ran before it was opened"({ page, httpPort }) {
    await page.reload();
    await page.getByRole("button", { name: "30 min" }).click();
    await shows(page, ".plot:has(.band)", /find.*insert/);
    await shows(page, ".plot:has(.line)", /Write latency.*p99/);
    const inserts = async (set) => {
      const { times, rates } = JSON.parse(
        (await get(httpPort, `/api/cluster?window=1800&set=${set}`)).body,
      ).plots;
      return Math.round(
        rates.insert.reduce(
          (sum, rate, i) => sum + (rate * (times[i] - times[i - 1] || 0)) / 1000,
          0,
        ),
      );
    };
    assert.deepEqual(
      [await inserts(""), await inserts("shard0"), await inserts("shard1")],
      [3, 2, 1],
    );
  },

  async "zooms into many chunks"({ page, admin }) {
    await admin({
      shardCollection: "shop.wide",
      key: { _id: "hashed" },
      numInitialChunks: MANY_CHUNKS,
    });
    await page.locator("button.collection", { hasText: "1,000 chunks" }).click();
    await shows(page, ".names", "500 chunks");
    await page.locator(".tracks").press("ArrowRight");
    await shows(page, ".reading", "Chunks 1 to 5");
    await page.locator(".tracks").press("Enter");
    await shows(page, ".reading", "Zoom out");
    await page.locator(".tracks").press("ArrowLeft");
    await shows(page, ".reading", /Chunk 30 on shard/);
  },

  async "pages and searches the collections"({ page, client }) {
    for (let i = 0; i < PLAIN_COLLECTIONS; i++)
      await client.db(i % 2 ? "shop" : "annex").createCollection(`plain${i}`);
    const rows = page.locator(".collection");
    await shows(page, "#collections footer", "1 to 10 of 18");
    await page.getByRole("button", { name: "Next" }).click();
    await hasCount(rows, 8);
    await page.getByRole("searchbox").fill("PLAIN1");
    await hasCount(rows, 6);
    await page.getByLabel("Sharded only").check();
    await shows(page, "#collections", "No collection matches");
    await page.getByRole("searchbox").fill("");
    await hasCount(rows, 2);
  },

  async "keeps its elements and the focus across refreshes"({ page }) {
    await page.locator("button.collection").first().focus();
    const kept = await page.locator(".set tr, .plot, .collection, .figure").elementHandles();
    for (let i = 0; i < 2; i++) await page.waitForResponse(/api\/collections/);
    for (const element of kept) assert.ok(await element.evaluate((node) => node.isConnected));
    assert.equal(await page.evaluate(() => document.activeElement.className), "collection");
  },

  async "asks nothing while paused"({ page }) {
    await page.getByRole("button", { name: "Pause" }).click();
    await assert.rejects(page.waitForRequest(/api/, { timeout: 4500 }), /Timeout/);
    await page.getByRole("button", { name: "Pause" }).click();
  },

  async "fits a phone, in both themes"({ page }) {
    await page.setViewportSize({ width: 360, height: 740 });
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);
    const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
    const light = await background();
    await page.emulateMedia({ colorScheme: "dark" });
    assert.notEqual(await background(), light);
    await page.locator("#theme").click();
    assert.equal(await background(), light);
  },

  async "refuses bad parameters and other names"({ httpPort }) {
    for (const path of [
      "cluster?window=x",
      "cluster?window=9999",
      "chunks",
      "collections?search=%FF",
    ]) {
      assert.equal((await get(httpPort, `/api/${path}`)).status, 400, path);
    }
    assert.equal((await get(httpPort, "/api/chunks?ns=no.such")).status, 503);
    assert.equal(
      (await get(httpPort, "/api/cluster", { headers: { host: "other.test" } })).status,
      421,
    );
    assert.match(
      (await get(httpPort, "/")).headers["content-security-policy"],
      /^default-src 'none'/,
    );
  },

  async "shows the lag of a frozen member"({ page, client, nodes }) {
    const { pid, address } = nodes.find(
      ({ name, state }) => name.startsWith("shard0") && state === "secondary",
    );
    process.kill(pid, "SIGSTOP");
    try {
      await client.db("shop").collection("plain1").insertOne({});
      await shows(page, "#verdict .warn", `${address} (shard0) does not answer`);
      await shows(page, `tr:has-text("${address}") .lag`, /\d s$/);
    } finally {
      process.kill(pid, "SIGCONT");
    }
    await shows(page, "#verdict", "10 of 10 processes answer");
  },

  async "goes on without a shard, the config servers and the router"({ page, nodes }) {
    const kill = (prefix) =>
      nodes.forEach(({ name, pid }) => name.startsWith(prefix) && process.kill(pid, "SIGKILL"));
    kill("shard1");
    await shows(page, "#verdict .bad", "shard1 has no primary");
    await shows(page, "#collections .notice", "No answer from shard1");
    kill("configsvr");
    await shows(page, "#verdict .bad", "The config servers have no primary");
    await shows(page, "#collections .notice", "out of date");
    await shows(page, ".set:has(.state.primary)", "shard0");
    kill("router");
    await shows(page, ".stale #verdict", "The router does not answer");
  },
};

test("the dashboard", (t) =>
  withCluster((cluster) =>
    withClient(`${cluster.uri}/?serverSelectionTimeoutMS=2000`, (client) =>
      withPage({ colorScheme: "light" }, async (page) => {
        const origin = `http://127.0.0.1:${cluster.httpPort}/`;
        const faults = watchForFaults(page, origin);
        const admin = (command) => client.db("admin").command(command);
        await page.goto(origin);
        const nodes = await nodesOf(cluster.folder);
        for (const [name, step] of Object.entries(steps)) {
          await t.test(name, () => step({ ...cluster, page, client, admin, nodes }));
        }
        assert.deepEqual(faults, []);
      }),
    ),
  ));
