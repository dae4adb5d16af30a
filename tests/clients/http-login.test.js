// The HTTP port with authentication and TLS on.
import assert from "node:assert/strict";
import { readFile, writeFile } from "node:fs/promises";
import { request } from "node:https";
import { join } from "node:path";
import { test } from "node:test";

import { shows, withPage } from "./browser.js";
import { eventually, get, nodesOf, withClient } from "./http.js";
import { run, withCluster, withFolder, withLoneShard } from "./servers.js";

const ROOT_PASSWORD = "root-secret";
const MONITOR = { username: "watcher", password: "gläze: on" };
const MONITOR_PAIR = `${MONITOR.username}:${MONITOR.password}`;
const GUARDED = [
  "/",
  "/main.js",
  "/metrics",
  "/api/cluster",
  "/api/collections",
  "/api/chunks?ns=shop.jars",
];

const basic = (pair) => `Basic ${Buffer.from(pair).toString("base64")}`;

async function makeCertificate(folder) {
  const [key, certificate, both] = ["key", "certificate", "both"].map((name) =>
    join(folder, `${name}.pem`),
  );
  const flags = "-x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=test";
  const output = ["-keyout", key, "-out", certificate];
  await run("openssl", [
    "req",
    ...flags.split(" "),
    "-addext",
    "subjectAltName=IP:127.0.0.1",
    ...output,
  ]);
  await writeFile(both, (await readFile(key)) + (await readFile(certificate)));
  return { certificate, both };
}

async function checkGuards(visit) {
  const wrong = [
    undefined,
    basic("watcher:wrong"),
    basic("nobody:x"),
    basic("watcher"),
    basic(":"),
    basic("watcher\0:x"),
    basic([0xff, 0x3a, 0xff]),
    "Basic !!!",
    "Bearer token",
  ];
  for (const path of GUARDED) {
    for (const authorization of wrong) {
      const { status, headers } = await visit(path, authorization);
      assert.equal(status, 401, `${path} with ${authorization}`);
      assert.match(headers["www-authenticate"], /^Basic /);
    }
    assert.equal((await visit(path, basic("clerk:clerk-secret"))).status, 403, path);
    assert.equal((await visit(path, basic(MONITOR_PAIR))).status, 200, path);
  }
  assert.equal((await visit("/health")).body, "ok\n");
}

function checkBrowser(port) {
  return withPage({ httpCredentials: MONITOR, ignoreHTTPSErrors: true }, async (page) => {
    await page.goto(`https://127.0.0.1:${port}/`);
    await shows(page, "#verdict", "4 of 4 processes answer");
    await shows(page, "#collections", "shop.jars");
  });
}

async function testSecured(t, { uri, httpPort, folder, output }, certificate) {
  const ca = await readFile(certificate);
  const visit = (path, authorization) =>
    get(httpPort, path, { ca, headers: authorization ? { authorization } : {} }, request);
  const asRoot = `${uri.replace("//", `//admin:${ROOT_PASSWORD}@`)}/?tls=true&tlsCAFile=${certificate}`;
  const admin = (command) => withClient(asRoot, (client) => client.db("admin").command(command));
  await admin({ setParameter: 1, slowCommandMillis: 0 });
  await admin({ createUser: MONITOR.username, pwd: MONITOR.password, roles: ["clusterMonitor"] });
  await admin({ createUser: "clerk", pwd: "clerk-secret", roles: ["readWriteAnyDatabase"] });
  await admin({ shardCollection: "shop.jars", key: { _id: 1 } });

  await t.test("speaks only TLS", async () => {
    assert.ok(output.includes(`https://127.0.0.1:${httpPort}/`));
    await assert.rejects(get(httpPort, "/health"));
    const { body } = await visit("/metrics", basic(MONITOR_PAIR));
    const expiry = Number(/^ostraca_tls_certificate_expiry\S+ (.*)$/m.exec(body)[1]);
    assert.equal(Math.round((expiry - Date.now() / 1000) / 86400), 1);
  });
  await t.test("shows no password among the slow commands", async () => {
    const { body } = await visit("/api/cluster", basic(MONITOR_PAIR));
    assert.match(body, /createUser/);
    assert.doesNotMatch(body, /clerk-secret/);
  });
  await t.test("demands a monitor's login for all but the health check", () => checkGuards(visit));
  await t.test("serves a browser that has logged in", () => checkBrowser(httpPort));
  await t.test("follows a change of roles", async () => {
    const status = async () => (await visit("/metrics", basic("clerk:clerk-secret"))).status;
    await admin({ grantRolesToUser: "clerk", roles: ["clusterMonitor"] });
    await eventually(async () => assert.equal(await status(), 200));
    await admin({ dropUser: "clerk" });
    await eventually(async () => assert.equal(await status(), 401));
  });
  await t.test("still knows its monitor without the config servers", async () => {
    await visit("/", basic(MONITOR_PAIR));
    process.kill((await nodesOf(folder)).find(({ name }) => name === "configsvr-0").pid, "SIGKILL");
    assert.match((await visit("/api/cluster", basic(MONITOR_PAIR))).body, /catalogFailure/);
  });
}

test("the router of a cluster with logins and TLS", (t) =>
  withFolder(async (folder) => {
    const { certificate, both } = await makeCertificate(folder);
    const passwordFile = join(folder, "password");
    await writeFile(passwordFile, ROOT_PASSWORD, { mode: 0o600 });
    const flags = [
      ...["--members", "1", "--auth", "--passwordFile", passwordFile, "--tlsMode", "requireTLS"],
      ...["--tlsCertificateKeyFile", both, "--tlsCAFile", certificate],
      "--tlsAllowConnectionsWithoutCertificates",
    ];
    await withCluster((cluster) => testSecured(t, cluster, certificate), flags);
  }));

test("a shard's metrics need one of its own users, even before there is one", () =>
  withLoneShard(
    async ({ uri, httpPort }) => {
      const status = async () => (await get(httpPort, "/metrics", { auth: "admin:secret" })).status;
      await eventually(async () => assert.equal((await get(httpPort, "/health")).status, 200));
      assert.equal(await status(), 401);
      const user = { createUser: "admin", pwd: "secret", roles: ["root"] };
      await withClient(uri, (client) => client.db("admin").command(user));
      assert.equal(await status(), 200);
    },
    ["--auth"],
  ));
