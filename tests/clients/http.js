// Talks to a server's HTTP port, and finds the processes of a cluster.
import assert from "node:assert/strict";
import { once } from "node:events";
import { request } from "node:http";
import { connect } from "node:net";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

import { MongoClient } from "mongodb";

import { programPath, run } from "./servers.js";

const HOST = "127.0.0.1";
const PATIENCE_MS = 90_000;

// `options` are those of http.request(); unlike fetch(), it may send any Host.
export async function get(port, path, options = {}, send = request) {
  const [response] = await once(
    send({ host: HOST, port, path, agent: false, ...options }).end(),
    "response",
  );
  return { status: response.statusCode, headers: response.headers, body: await text(response) };
}

export async function open(port) {
  const socket = connect(port, HOST);
  await once(socket, "connect");
  return socket;
}

// Sends the pieces one by one, and gives all that the server says until it hangs up.
export async function exchange(port, ...pieces) {
  const socket = (await open(port)).setNoDelay();
  const answer = text(socket);
  for (const piece of pieces) {
    socket.write(piece);
    await sleep(5);
  }
  return answer;
}

// A map from each sample's name, with its labels, to its value.
export async function scrape(port) {
  const { status, body } = await get(port, "/metrics");
  assert.equal(status, 200);
  const samples = body.split("\n").filter((line) => line !== "" && !line.startsWith("#"));
  return new Map(
    samples
      .map((line) => /^(.*) (\S+)$/.exec(line))
      .map(([, name, value]) => [name, Number(value)]),
  );
}

// Repeats `check` until it no longer throws.
export async function eventually(check) {
  for (const deadline = Date.now() + PATIENCE_MS; ; await sleep(100)) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}

export async function withClient(uri, body) {
  const client = await MongoClient.connect(uri);
  try {
    return await body(client);
  } finally {
    await client.close();
  }
}

// [{ name, address, pid, state }], of a cluster that is whole.
export async function nodesOf(folder) {
  const table = await eventually(() => run(programPath("ostraca"), ["status", "--dir", folder]));
  const rows = [...table.matchAll(/^(\S+) +(\S+) +(\d+) +(.*)$/gm)];
  return rows.map(([, name, address, pid, state]) => ({ name, address, pid: Number(pid), state }));
}
