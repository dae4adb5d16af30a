/* global db:writable */
// What ../pages.js wraps around the examples of a page.

function startPage(database) {
  db = db.getSiblingDB(database);
  db.dropDatabase();
  tally.step = database;
}

function endPage() {
  db.getSiblingDB(tally.step).dropDatabase();
  print(`${tally.passed} passed, ${tally.failed} failed`);
  quit(tally.failed ? 1 : 0);
}

// `actual` without the fields for which `shown` has "...".
function abridged(actual, shown) {
  if (Array.isArray(actual) && Array.isArray(shown)) return actual.map((each, i) => abridged(each, shown[i]));
  const isObject = (value) => Object.prototype.toString.call(value) === "[object Object]" && !value._bsontype;
  if (!isObject(actual) || !isObject(shown)) return actual;
  const whole = { ...actual, ...(shown["..."] ? { "...": true } : {}) };
  const names = Object.keys(shown["..."] ? shown : actual);
  return Object.fromEntries(names.map((name) => [name, abridged(whole[name], shown[name])]));
}

const drained = (result) => (result && typeof result.toArray === "function" ? result.toArray() : result);

function shows(place, statement, shown) {
  eq(place, abridged(drained(statement()), shown), shown);
}

function showsError(place, statement, code) {
  fails(place, code, () => drained(statement()));
}
