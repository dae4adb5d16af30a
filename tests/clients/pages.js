// Runs the examples of the pages in docs/, and checks the results that they show.
//
// A page asks for that with the line <!-- The tests run these examples on: shard, cluster -->.
// Its ```js blocks then run in order, in one mongosh and a new database; ```javascript ones do not.
// A comment that starts with "=>" gives the result of the statement above it:
//
//   db.c.find({ a: 1 })         The statement starts in the first column, and goes on indented.
//   // => [{ _id: 1, a: 1 },    A cursor is shown as an array. Field order and the width of a number
//   //     { _id: 2, ... }]     do not count, and "..." stands for an object's other fields.
//   db.c.insertOne({ _id: 1 })
//   // => error 11000
//
// One page on a running server:  node pages.js URI ../../docs/modeling.md
import { readdirSync, readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { fileURLToPath } from "node:url";

import { localPath } from "./servers.js";
import { runChecks } from "./shell.js";

const MARK = /^<!-- The tests run these examples on: (.*) -->$/m;
const RESULT = "// =>";

// The pages that ask for a "shard" or a "cluster".
export function pagesFor(shape) {
  const folder = localPath("../../docs");
  const asks = (path) => MARK.exec(readFileSync(path, "utf8"))?.[1].split(", ").includes(shape);
  const names = readdirSync(folder).filter((name) => name.endsWith(".md"));
  return names.map((name) => join(folder, name)).filter(asks);
}

// The page's lines, with all but its examples blank, so that errors give the page's line numbers.
function exampleLines(page) {
  let inside = false;
  return page.split("\n").map((line) => {
    if (!line.startsWith("```")) return inside ? line : "";
    inside = line === "```js";
    return "";
  });
}

// Turns the result shown at lines[at], and the statement above it, into a call of shows().
function wrapCheck(lines, at, place) {
  const first = lines.findLastIndex((line, i) => i < at && /^[^\s/\])}]/.test(line));
  let end = at + 1;
  while (lines[end].startsWith("//  ")) end++;
  const shown = lines.slice(at, end).map((line) => line.slice(RESULT.length)).join(" ").trim();
  const code = /^error (\d+)$/.exec(shown)?.[1];
  const expected = code ?? shown.replace(/\.\.\.(?=\s*})/g, '"...": true');
  lines[first] = `${code ? "showsError" : "shows"}("${place}", () => (${lines[first]}`;
  lines[at - 1] = lines[at - 1].replace(/;$/, "");
  lines[at] = `), ${expected});`;
}

export function runPage(uri, path) {
  const name = basename(path, ".md");
  const lines = exampleLines(readFileSync(path, "utf8"));
  lines.forEach((line, at) => {
    if (line.startsWith(RESULT)) wrapCheck(lines, at, `${name}.md:${at + 1}`);
  });
  return runChecks(uri, ["page"], `startPage("docs_${name}"); ${lines.join("\n")}\n;endPage();`);
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  await runPage(process.argv[2], process.argv[3]);
  console.log("The examples give what the page shows.");
}
