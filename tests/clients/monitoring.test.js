// The HTTP port of the servers, and their logs.
import assert from "node:assert/strict";
import { readdir, readFile, rename } from "node:fs/promises";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { test } from "node:test";

import { eventually, exchange, get, open, scrape, withClient } from "./http.js";
import { withFolder, withLoneShard } from "./servers.js";

const MAX_CONNECTIONS = 128;

function checkExposition(body) {
  const families = body.split(/^# HELP /m).slice(1);
  const names = families.map((family) => family.split(" ")[0]);
  assert.equal(new Set(names).size, names.length, "a family comes twice");
  for (const family of families) {
    const [, name, type, samples] = /^(ostraca_[a-z_]+) .+\n# TYPE \1 (\w+)\n([^]+)\n$/.exec(
      family,
    );
    assert.equal(name.endsWith("_total"), type === "counter", name);
    const sample = new RegExp(`^${name}(_bucket|_sum|_count)?({(\\w+="[^"]*",?)+})? [\\d.e+-]+$`);
    for (const line of samples.split("\n")) assert.match(line, sample);
  }
}

async function checkMetrics({ uri, httpPort }) {
  const before = await scrape(httpPort);
  await withClient(uri, async (client) => {
    const jars = client.db("shop").collection("jars");
    await jars.insertMany([{}, {}, {}]);
    await jars.find().toArray();
  });
  const after = await scrape(httpPort);
  const growth = (name) => after.get(name) - before.get(name);
  assert.equal(growth('ostraca_operations_total{type="insert"}'), 3);
  assert.equal(growth("ostraca_documents_returned_total"), 3);
  assert.equal(growth("ostraca_storage_documents"), 3);
  assert.ok(growth("ostraca_replication_log_bytes") > 0);
  assert.equal(after.get("ostraca_replication_primary"), 1);
  assert.ok(after.get("ostraca_disk_available_bytes") > 0);
  assert.equal(after.get("ostraca_disk_low"), 0);
  assert.ok(after.get("ostraca_memory_queries_limit_bytes") > 0);
  assert.ok(after.get("ostraca_storage_cache_capacity_bytes") > 0);

  const duration = "ostraca_command_duration_seconds";
  const buckets = [...after].filter(([name]) =>
    name.startsWith(`${duration}_bucket{type="writes"`),
  );
  const counts = buckets.map(([, count]) => count);
  assert.deepEqual(
    counts,
    [...counts].sort((a, b) => a - b),
  );
  assert.equal(counts.at(-1), after.get(`${duration}_count{type="writes"}`));
  assert.equal(growth(`${duration}_count{type="writes"}`), 1);
  // The one write lies in the first bucket whose limit is above its time.
  const limit = Number(/le="(.*)"/.exec(buckets.find(([name]) => growth(name) === 1)[0])[1]);
  const seconds = growth(`${duration}_sum{type="writes"}`);
  assert.ok(seconds <= limit && seconds * 2.01 >= limit, `${seconds} s is under ${limit}`);

  const { headers, body } = await get(httpPort, "/metrics");
  assert.match(headers["content-type"], /^text\/plain; version=0\.0\.4/);
  checkExposition(body);
}

async function checkHosts(port) {
  const statusFor = async (host) => (await get(port, "/metrics", { headers: { host } })).status;
  for (const host of [`localhost:${port}`, "127.0.0.1:1", "metrics.test"])
    assert.equal(await statusFor(host), 200);
  for (const host of [`other.test:${port}`, "localhost.other.test"])
    assert.equal(await statusFor(host), 421);
}

async function checkRequests(port) {
  const start = "GET /health HTTP/1.1\r\nHost: localhost\r\n";
  const last = "Connection: close\r\n\r\n";
  const cases = [
    [[200], "GET /health HTTP/1.0\r\n\r\n"],
    [[200], "GET /hea", "lth HTTP/1.1\r\nHost: local", "host\r\n", last],
    [[200, 200], `${start}\r\n${start}${last}`],
    [[404], "GET /../etc/passwd HTTP/1.0\r\n\r\n"],
    [[405], "DELETE /health HTTP/1.0\r\n\r\n"],
    [[400], "GET /health HTTP/1.1\r\n\r\n"],
    [[400], `${start}Host: other.test\r\n\r\n`],
    [[400], "\x01\x02 nonsense\r\n\r\n"],
    [[413], `${start}Content-Length: 99999999999\r\n\r\n`],
    [[413], `${start}Transfer-Encoding: chunked\r\n\r\n0\r\n\r\n`],
    [[431], `GET /${"a".repeat(20_000)} HTTP/1.0\r\n\r\n`],
    [[431], start, ...Array(20).fill(`Filler: ${"a".repeat(1000)}\r\n`)],
  ];
  for (const [statuses, ...pieces] of cases) {
    const answered = [...(await exchange(port, ...pieces)).matchAll(/^HTTP\/1\.1 (\d+)/gm)];
    assert.deepEqual(
      answered.map(([, status]) => Number(status)),
      statuses,
      pieces[0].slice(0, 80),
    );
  }
  assert.match(
    await exchange(port, "HEAD /health HTTP/1.0\r\n\r\n"),
    /Content-Length: 3\r\n[^]*\r\n\r\n$/,
  );
}

async function checkStalledClients({ uri, httpPort }) {
  const stalled = await Promise.all(Array.from({ length: MAX_CONNECTIONS }, () => open(httpPort)));
  const endings = stalled.map((socket) => text(socket).catch(() => ""));
  stalled[0].write("GET /health HTTP/1.1\r\n");
  await assert.rejects(get(httpPort, "/health"));
  await withClient(uri, (client) => client.db().admin().ping());
  assert.deepEqual(new Set(await Promise.all(endings)), new Set([""]));
  assert.equal((await get(httpPort, "/health")).status, 200);
}

test("the HTTP port of a shard", (t) =>
  withLoneShard(
    async (shard) => {
      await eventually(async () =>
        assert.equal((await get(shard.httpPort, "/health")).body, "ok\n"),
      );
      await t.test("gives metrics that follow the work", () => checkMetrics(shard));
      await t.test("serves only the names that it was told", () => checkHosts(shard.httpPort));
      await t.test("refuses malformed and long requests", () => checkRequests(shard.httpPort));
      await t.test("bounds its connections, and drops stalled ones", () =>
        checkStalledClients(shard),
      );
      // This must not hold up the shutdown.
      (await open(shard.httpPort)).on("error", () => {}).resume();
    },
    ["--httpHosts", "metrics.test"],
  ));

test("a member is live before it is ready", () =>
  withLoneShard(
    async ({ uri, httpPort }) => {
      assert.equal((await get(httpPort, "/health/live")).status, 200);
      assert.equal((await get(httpPort, "/health")).status, 503);
      const names = [...(await scrape(httpPort)).keys()];
      assert.match(names[0], /^ostraca_build_info{.*,set="a\\"b\\\\c"}$/);
      await withClient(`${uri}/?directConnection=true`, (client) =>
        client.db("admin").command({ replSetInitiate: {} }),
      );
      await eventually(async () => assert.equal((await get(httpPort, "/health")).status, 200));
    },
    ["--replSet", 'a"b\\c'],
  ));

async function checkLag(primary, secondary) {
  const member = `127.0.0.1:${secondary.port}`;
  const members = [
    { _id: 0, host: `127.0.0.1:${primary.port}` },
    { _id: 1, host: member, votes: 0, priority: 0 },
  ];
  const expect = (name, holds) =>
    eventually(async () => {
      const value = (await scrape(primary.httpPort)).get(
        `ostraca_replication_${name}{member="${member}"}`,
      );
      assert.ok(holds(value), `${name} is ${value}`);
    });
  await withClient(`${primary.uri}/?directConnection=true`, async (client) => {
    await client.db("admin").command({ replSetInitiate: { _id: "rs", members } });
    await expect("member_up", (up) => up === 1);
    await expect("lag_entries", (entries) => entries === 0);
    secondary.child.kill("SIGSTOP");
    try {
      await eventually(() => client.db("shop").collection("jars").insertOne({}));
      await expect("lag_seconds", (seconds) => seconds > 1 && seconds < 100);
      await expect("member_up", (up) => up === 0);
    } finally {
      secondary.child.kill("SIGCONT");
    }
    await expect("lag_seconds", (seconds) => seconds === 0);
  });
}

test("a primary's metrics give the lag of a frozen member", () => {
  const withMember = (body) => withLoneShard(body, ["--replSet", "rs"]);
  return withMember((primary) => withMember((secondary) => checkLag(primary, secondary)));
});

function withLog(flags, body) {
  return withFolder((folder) => {
    const path = join(folder, "log");
    const rotated = () =>
      eventually(async () => assert.match(await readFile(path, "utf8"), /^\S+ I Rotated/));
    return withLoneShard(
      (shard) => body({ ...shard, path, rotated, files: () => readdir(folder) }),
      ["--logpath", path, ...flags],
    );
  });
}

test("SIGUSR1 and logRotate each start a new log file", () =>
  withLog([], async ({ uri, child, rotated, files }) => {
    child.kill("SIGUSR1");
    await rotated();
    await withClient(uri, async (client) => {
      for (let i = 0; i < 3; i++) await client.db("admin").command({ logRotate: 1 });
    });
    assert.equal((await files()).length, 5);
  }));

test("with --logRotate reopen, the renaming is another program's", () =>
  withLog(
    ["--logRotate", "reopen", "--logappend"],
    async ({ uri, child, path, rotated, files }) => {
      await rename(path, `${path}.1`);
      child.kill("SIGUSR1");
      await rotated();
      await withClient(uri, (client) => client.db("admin").command({ logRotate: 1 }));
      assert.deepEqual(await files(), ["log", "log.1"]);
    },
  ));

test("a client's text stays within its line of the log", () =>
  withLog(["--slowms", "0"], async ({ uri, path }) => {
    const name = "jars\nFORGED\u2028FORGED\u0085FORGED\x1b[2J";
    await withClient(uri, (client) => client.db("shop").collection(name).insertOne({}));
    const lines = (await readFile(path, "utf8")).trim().split(/[\p{Cc}\p{Zl}\p{Zp}]/u);
    assert.ok(lines.some((line) => line.includes("Slow command") && line.includes("FORGED")));
    for (const line of lines) assert.match(line, /^\d{4}-\S+ [IWE] /);
  }));
