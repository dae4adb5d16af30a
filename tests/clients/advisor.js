// Seeds a database with every mistake, runs the commands that `ostraca advise` prints, and asks again.
// On a running Ostraca, or a replica set of MongoDB:  node advisor.js URI
import assert from "node:assert/strict";
import { fileURLToPath } from "node:url";

import { MongoClient } from "mongodb";

import { MISTAKES, ODD, SHARDING_MISTAKES } from "./mistakes.js";
import { programPath, run } from "./servers.js";
import { runShell } from "./shell.js";

const DATABASE = "advisor'`<b>\n\x1b[31m";
const REWRITING_RULES = ["repeated-group", "repeated-lookup"];
const MARGIN = "    ";

const advise = (uri, ...flags) => run(programPath("ostraca"), ["advise", uri, "--db", DATABASE, ...flags]);
const adviseJson = async (uri) => JSON.parse(await advise(uri, "--json"));
const indented = (command) => command.replace(/^/gm, MARGIN);

async function profiled(db, body) {
  await db.command({ drop: "system.profile" });
  await db.command({ profile: 2 });
  await body();
  await db.command({ profile: 0 });
}

function checkFindings(findings, cases) {
  const expected = cases.flatMap(({ rules, reportedAt = String, collection }) =>
    rules.map((rule) => `${rule} ${reportedAt(collection.collectionName)}`));
  assert.deepEqual(findings.map(({ rule, collection }) => `${rule} ${collection}`).sort(), expected.sort());
  for (const finding of findings) {
    assert.equal(finding.database, DATABASE);
    assert.ok(finding.evidence && finding.cost && finding.remedy && finding.commands.length > 0);
  }
}

// The text must show the same commands, and nothing that a terminal or a web page would act on.
async function checkText(uri, findings) {
  const text = await advise(uri);
  if (process.env.CHECK_VERBOSE) console.log(text);
  for (const output of [text, await advise(uri, "--json")]) assert.doesNotMatch(output, /<|(?![ \n])[\p{C}\p{Z}]/u);
  for (const command of findings.flatMap(({ commands }) => commands)) assert.ok(text.includes(indented(command)), command);
}

// A rewritten query must give the rows that the application's own gave.
async function runCommands(uri, findings, cases) {
  const script = findings.flatMap(({ commands }) => commands).map(indented);
  const rewrites = findings.filter(({ rule }) => REWRITING_RULES.includes(rule));
  const queries = rewrites.map(({ commands }) => commands.at(-1).replace(/;$/, ".toArray()"));
  const output = await runShell(uri, [], `${script.join("\n")}\nprint(JSON.stringify([${queries}]));`);
  const rows = rewrites.map((finding) => cases.find(({ collection }) => collection.collectionName === finding.collection).rows);
  assert.deepEqual(JSON.parse(output), rows);
}

async function testOn(uri, db) {
  const isRouter = (await db.command({ hello: 1 })).msg === "isdbgrid";
  const cases = Object.entries({ ...MISTAKES, ...(isRouter ? SHARDING_MISTAKES : {}) }).map(([name, mistake]) => ({
    ...mistake,
    collection: db.collection(`${name}${ODD}.${name}`),
  }));
  for (const each of cases) await each.seed(db, each.collection);
  const unprofiled = await adviseJson(uri);
  assert.match(unprofiled.notExamined[0].why, /profiler is off/);
  await runShell(uri, [], unprofiled.notExamined[0].command);
  assert.equal((await db.command({ profile: 0 })).was, 2);

  await profiled(db, async () => {
    for (const each of cases) each.rows = await each.work?.(db, each.collection);
  });
  const { findings } = await adviseJson(uri);
  await checkText(uri, findings);
  checkFindings(findings, cases);

  await runCommands(uri, findings, cases);
  for (const each of cases) await each.check?.(db, each.collection);
  await profiled(db, async () => {
    for (const each of cases) await (each.corrected ?? each.work)?.(db, each.collection);
  });
  assert.deepEqual((await adviseJson(uri)).findings, []);
}

export async function testAdvisor(uri) {
  const client = await MongoClient.connect(uri);
  const db = client.db(DATABASE);
  try {
    await db.dropDatabase();
    await testOn(uri, db);
    await db.dropDatabase();
  } finally {
    await client.close();
  }
}

// On a server with access control and no users yet.
export async function testAdvisorAsReader(uri) {
  const as = (user) => uri.replace("//", `//${user}:secret@`);
  const createUser = (user, roles) => `db.getSiblingDB("admin").createUser(${JSON.stringify({ user, pwd: "secret", roles })});`;
  await runShell(uri, [], createUser("root", ["root"]));
  await runShell(as("root"), [], `${createUser("reader", [{ role: "read", db: "test" }])}
    db.c.createIndexes([{ a: 1 }, { a: 1, b: 1 }]);`);

  const report = JSON.parse(await run(programPath("ostraca"), ["advise", as("reader"), "--json"]));
  assert.deepEqual(report.findings.map(({ rule }) => rule), ["redundant-index"]);
  assert.deepEqual(report.notExamined.map(({ what }) => what), ["the profiler's setting", "queries", "the use of indexes"]);
  for (const { why } of report.notExamined) assert.match(why, /lacks a privilege/);
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  await testAdvisor(process.argv[2]);
  console.log("The advisor found each mistake, and then none.");
}
