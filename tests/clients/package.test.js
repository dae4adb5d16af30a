// Makes the .deb of the programs under test, unpacks it away from the checkout, and uses it.
import assert from "node:assert/strict";
import { chmod, readdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";

import { programPath, reservePorts, run, withFolder } from "./servers.js";
import { runChecks } from "./shell.js";

const SERVERS = ["shard", "configsvr", "router"];
const CLUSTER_PORTS = 11; // With the dashboard's.
// Root would hide a file that only its owner can read.
const AS_ORDINARY_USER =
  process.getuid() === 0 ? ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"] : [];

async function unpack(folder) {
  await chmod(folder, 0o755);
  await run("cpack", ["--config", programPath("../CPackConfig.cmake"), "-B", folder]);
  const name = (await readdir(folder)).find((file) => /^ostraca_.*\.deb$/.test(file));
  const root = join(folder, "root");
  await run("dpkg-deb", ["--raw-extract", join(folder, name), root]);
  return root;
}

async function checkControl(root) {
  const read = (name) => readFile(join(root, "DEBIAN", name), "utf8");
  assert.match(await read("control"), /^Depends: .*libc6 \(>=.*libssl3/m);
  const files = await readdir(join(root, "etc/ostraca"));
  assert.deepEqual((await read("conffiles")).trim().split("\n"), files.map((file) => `/etc/ostraca/${file}`));
}

async function checkNotices(bin) {
  for (const name of ["ostraca", ...SERVERS.map((server) => `ostraca-${server}`)]) {
    assert.match(await run(join(bin, name), ["--help"]), new RegExp(`^Usage: ${name} `));
    assert.match(await run(join(bin, name), ["--version"]), new RegExp(`^${name} \\d+\\.\\d+`, "m"));
  }
}

// A server checks its file before its flags, so the complaint about this one shows that all is well.
async function checkSamples(root) {
  for (const server of SERVERS) {
    const sample = await readFile(join(root, `etc/ostraca/${server}.conf`), "utf8");
    const path = join(root, "sample.conf");
    for (const text of [sample, sample.replace(/^#(?! \S)/gm, "")]) {
      await writeFile(path, text);
      const started = run(join(root, `usr/bin/ostraca-${server}`), ["--config", path, "--port", "x"]);
      await assert.rejects(started, /bad value 'x' for --port/);
    }
  }
}

function checkFirstSteps(bin) {
  return withFolder(async (home) => {
    await chmod(home, 0o777);
    const ostraca = (...args) =>
      run("env", ["-i", "-C", home, `PATH=${bin}:/usr/bin`, ...AS_ORDINARY_USER, "ostraca", ...args]);
    const port = await reservePorts(CLUSTER_PORTS);
    await ostraca("up", "--port", String(port), "--httpPort", String(port + CLUSTER_PORTS - 1));
    try {
      await runChecks(`mongodb://127.0.0.1:${port}`, ["first-steps"]);
    } finally {
      await ostraca("down");
    }
  });
}

test("the Debian package", (t) =>
  withFolder(async (folder) => {
    const root = await unpack(folder);
    const bin = join(root, "usr/bin");
    await t.test("names its libraries and configuration files", () => checkControl(root));
    await t.test("has programs that give their help and version", () => checkNotices(bin));
    await t.test("has samples that are valid, also without their comment signs", () => checkSamples(root));
    await t.test("runs a cluster for an ordinary user", () => checkFirstSteps(bin));
  }));
