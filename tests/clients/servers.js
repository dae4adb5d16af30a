// Starts and stops what the tests talk to. Everything listens on 127.0.0.1.
import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { randomInt } from "node:crypto";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

// Mapped connections come from another address, as they do from a container's gateway.
const GATEWAY = "127.0.0.2";
const HOST = "127.0.0.1";
// It needs escaping in a URI, and SASLprep turns its last character into "IX".
const PASSWORD = "p@ss:w/rd \u2168";
const PATIENCE_MS = 300_000;
const PORT_ATTEMPTS = 100;
const CLUSTER_PORTS = 11; // A router, three config servers, two shards of three and the dashboard.

export const localPath = (path) => fileURLToPath(new URL(path, import.meta.url));
export const programPath = (name) => join(process.env.OSTRACA_BIN ?? localPath("../../build/bin"), name);
const uriOf = (port) => `mongodb://${HOST}:${port}`;

// Resolves to the program's output, or rejects with it.
export function run(program, args, env = {}) {
  const options = { env: { ...process.env, ...env }, timeout: PATIENCE_MS };
  return new Promise((resolve, reject) => {
    execFile(program, args, options, (error, stdout) => {
      if (error) reject(new Error(`${error.message}\n${stdout}`));
      else resolve(stdout);
    });
  });
}

// Whether `event` comes before an error.
const reaches = (emitter, event) => once(emitter, event).then(() => true, () => false);

async function listening(port) {
  const socket = connect(port, HOST);
  const connected = await reaches(socket, "connect");
  socket.destroy();
  return connected;
}

// The first of some consecutive free ports, kept until this process ends. As in
// tests/support/machine.cpp, the UDP port of the same number keeps other test runs away.
export async function reservePorts(count) {
  const [low, high] = (process.env.OSTRACA_TEST_PORTS ?? "21000-26999").split("-").map(Number);
  for (let attempt = 0; attempt < PORT_ATTEMPTS; attempt++) {
    const first = randomInt(low, high + 2 - count);
    const locks = Array.from({ length: count }, () => createSocket("udp4").unref());
    const free = await Promise.all(
      locks.map(async (lock, i) => {
        const locked = await reaches(lock.bind(first + i, HOST), "listening");
        return locked && !(await listening(first + i));
      }),
    );
    if (free.every(Boolean)) return first;
    for (const lock of locks) lock.close();
  }
  throw new Error(`no ${count} free ports between ${low} and ${high}`);
}

// The functions below run `body`, and clean up after it whatever happens.

export async function withFolder(body) {
  const folder = await mkdtemp(join(tmpdir(), "ostraca-test-"));
  try {
    await body(folder);
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

// `flags` are those of `ostraca up`.
export function withCluster(body, flags = []) {
  return withFolder(async (folder) => {
    const ostraca = programPath("ostraca");
    const port = await reservePorts(CLUSTER_PORTS);
    const httpPort = port + CLUSTER_PORTS - 1;
    const ports = ["--port", String(port), "--httpPort", String(httpPort)];
    try {
      const output = await run(ostraca, ["up", "--dir", folder, ...ports, ...flags]);
      await body({ port, httpPort, uri: uriOf(port), folder, output });
    } finally {
      await run(ostraca, ["down", "--dir", folder]);
    }
  });
}

// With access control, and with the certificates that the first lines of docs/tls.md make.
// `uri` logs in as the first user, and `openUri` as nobody.
export function withSecuredCluster(body) {
  return withFolder(async (folder) => {
    const page = await readFile(localPath("../../docs/tls.md"), "utf8");
    await run("sh", ["-ec", `cd "$0"\n${/```sh\n(.*?)\n\n/s.exec(page)[1]}`, folder]);
    const [authority, server, client] = ["ca", "server", "client"].map((name) => join(folder, `${name}.pem`));
    const options = new URLSearchParams({ tls: true, tlsCAFile: authority, tlsCertificateKeyFile: client });
    const passwordFile = join(folder, "password");
    await writeFile(passwordFile, `${PASSWORD}\n`);
    const tls = ["--tlsMode", "requireTLS", "--tlsCertificateKeyFile", server, "--tlsCAFile", authority];
    await withCluster((cluster) => {
      const openUri = `${cluster.uri}/?${options}`;
      const uri = openUri.replace("//", `//admin:${encodeURIComponent(PASSWORD)}@`);
      return body({ ...cluster, uri, openUri, authority, client });
    }, [...tls, "--auth", "--passwordFile", passwordFile]);
  });
}

export function withLoneShard(body, flags = []) {
  return withFolder(async (folder) => {
    const port = await reservePorts(2);
    const httpPort = port + 1;
    const own = ["--port", String(port), "--httpPort", String(httpPort), "--dbpath", folder];
    const shard = spawn(programPath("ostraca-shard"), [...own, ...flags]);
    await once(shard, "spawn");
    const closed = once(shard, "close");
    let log = "";
    for (const stream of [shard.stdout, shard.stderr]) stream.on("data", (text) => (log += text));
    try {
      const deadline = Date.now() + PATIENCE_MS;
      while (!(await listening(httpPort))) {
        const alive = shard.exitCode === null && shard.signalCode === null;
        assert.ok(alive && Date.now() < deadline, `ostraca-shard did not start:\n${log}`);
        await sleep(20);
      }
      await body({ port, httpPort, uri: uriOf(port), child: shard });
    } finally {
      shard.kill();
      await closed;
    }
    assert.equal(shard.exitCode, 0, `ostraca-shard did not shut down cleanly:\n${log}`);
  });
}

// Another port that leads to `port`, as a container's port mapping does. `bytesSent()` tells
// whether a client really used it.
export async function withForwarder(port, body) {
  const sockets = [];
  const forwarder = createServer({ noDelay: true }, (client) => {
    const server = connect({ port, host: HOST, localAddress: GATEWAY, noDelay: true });
    sockets.push(client);
    client.pipe(server).pipe(client);
    client.on("close", () => server.destroy()).on("error", () => server.destroy());
    server.on("error", () => client.destroy());
  });
  const outerPort = await reservePorts(1);
  await once(forwarder.listen(outerPort, HOST), "listening");
  const bytesSent = () => sockets.reduce((total, socket) => total + socket.bytesRead, 0);
  try {
    await body({ uri: uriOf(outerPort), bytesSent });
  } finally {
    for (const socket of sockets) socket.destroy();
    forwarder.close();
  }
}
