import assert from "node:assert/strict";
import { test } from "node:test";

import { crud, LARGE_DOCUMENT_BYTES } from "./crud.js";
import { gridfs } from "./gridfs.js";
import { localPath, run, withCluster, withFolder, withForwarder, withLoneShard } from "./servers.js";

const SCENARIOS = ["first-steps", "modeling", "transactions", "sharding", "resharding"];
// The locked mongosh, and its locked dependencies, are old enough to run on Debian 12's Node 18.
// OSTRACA_TEST_MONGOSH names another.
const MONGOSH = process.env.OSTRACA_TEST_MONGOSH ?? localPath("node_modules/.bin/mongosh");

function runScenario(uri, name) {
  const files = ["check", name].flatMap((file) => ["--file", localPath(`scenarios/${file}.js`)]);
  // Its own home keeps mongosh away from the user's settings and history.
  return withFolder(async (home) => {
    const env = { HOME: home, MONGOSH_FORCE_DISABLE_TELEMETRY_FOR_TESTING: "1" };
    const output = await run(MONGOSH, ["--quiet", uri, ...files], env);
    assert.match(output, /\d+ passed, 0 failed/);
  });
}

async function testDriver(t, server, shape) {
  await t.test("the Node driver does CRUD", () => crud(server.uri));
  await t.test("the Node driver keeps a file in GridFS", () => gridfs(server.uri, shape));
  await t.test("the Node driver does CRUD through a port mapping", () =>
    withForwarder(server.port, async ({ uri, bytesSent }) => {
      await crud(uri);
      // Here the server's own port is reachable too; outside a container it would not be.
      assert.ok(bytesSent() > LARGE_DOCUMENT_BYTES, "the driver was sent past the mapped port");
    }),
  );
}

test("a cluster started by `ostraca up`", (t) =>
  withCluster(async (router) => {
    for (const name of SCENARIOS) {
      await t.test(`mongosh runs ${name}`, () => runScenario(router.uri, name));
    }
    await testDriver(t, router, { sharded: true });
  }));

test("a lone ostraca-shard", (t) =>
  withLoneShard((shard) => testDriver(t, shard, { sharded: false })));
