// Runs mongosh.
import assert from "node:assert/strict";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";

import { localPath, run, withFolder } from "./servers.js";

// The locked mongosh, and its locked dependencies, are old enough to run on Debian 12's Node 18.
// OSTRACA_TEST_MONGOSH names another.
const MONGOSH = process.env.OSTRACA_TEST_MONGOSH ?? localPath("node_modules/.bin/mongosh");

// Runs the files of scenarios/ that `names` gives, then `script`, in one scope. Resolves to the output.
export async function runShell(uri, names, script = "") {
  let output;
  // Its own home keeps mongosh away from the user's settings and history.
  await withFolder(async (home) => {
    const last = join(home, "script.js");
    await writeFile(last, script);
    const paths = [...names.map((name) => localPath(`scenarios/${name}.js`)), last];
    const env = { HOME: home, MONGOSH_FORCE_DISABLE_TELEMETRY_FOR_TESTING: "1" };
    output = await run(MONGOSH, ["--quiet", uri, ...paths.flatMap((path) => ["--file", path])], env);
  });
  return output;
}

// The same after check.js, and every check must pass.
export async function runChecks(uri, names, script) {
  assert.match(await runShell(uri, ["check", ...names], script), /[1-9]\d* passed, 0 failed/);
}
