import assert from "node:assert/strict";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { get } from "node:https";
import { basename } from "node:path";
import { test } from "node:test";

import { testAdvisor, testAdvisorAsReader } from "./advisor.js";
import { crud, LARGE_DOCUMENT_BYTES } from "./crud.js";
import { gridfs } from "./gridfs.js";
import { pagesFor, runPage } from "./pages.js";
import { programPath, run, withCluster, withForwarder, withLoneShard, withSecuredCluster } from "./servers.js";
import { runChecks } from "./shell.js";

const SCENARIOS = ["first-steps", "modeling", "transactions", "sharding", "resharding", "timeseries"];

async function testPages(t, server, shape) {
  for (const path of pagesFor(shape)) {
    await t.test(`the examples of ${basename(path)} hold`, () => runPage(server.uri, path));
  }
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
      await t.test(`mongosh runs ${name}`, () => runChecks(router.uri, [name]));
    }
    await testDriver(t, router, { sharded: true });
    await testPages(t, router, "cluster");
    await t.test("the advisor finds each mistake", () => testAdvisor(router.uri));
  }));

test("a cluster with access control and TLS", (t) =>
  withSecuredCluster(async ({ uri, openUri, folder, httpPort, authority, client }) => {
    for (const name of SCENARIOS) {
      await t.test(`mongosh runs ${name}`, () => runChecks(uri, [name]));
    }
    await t.test("the Node driver does CRUD", () => crud(uri));
    await t.test("the Node driver keeps a file in GridFS", () => gridfs(uri, { sharded: true }));
    await t.test("the HTTP port has the same TLS", async () => {
      const [ca, key] = await Promise.all([authority, client].map((path) => readFile(path)));
      const health = (options) => once(get(`https://127.0.0.1:${httpPort}/health`, options), "response");
      const [response] = await health({ ca, key, cert: key });
      assert.equal(response.resume().statusCode, 200);
      await assert.rejects(health({ ca }));
      await assert.rejects(fetch(`http://127.0.0.1:${httpPort}/health`));
    });
    await t.test("it stays closed after a plain `down` and `up`", async () => {
      for (const command of ["down", "up", "status"]) await run(programPath("ostraca"), [command, "--dir", folder]);
      await assert.rejects(crud(openUri), /requires authentication/);
      await crud(uri);
    });
  }));

test("a lone ostraca-shard", (t) =>
  withLoneShard(async (shard) => {
    await testDriver(t, shard, { sharded: false });
    await testPages(t, shard, "shard");
    await t.test("the advisor finds each mistake", () => testAdvisor(shard.uri));
  }));

test("the advisor says what its login may not examine", () =>
  withLoneShard((shard) => testAdvisorAsReader(shard.uri), ["--auth"]));
