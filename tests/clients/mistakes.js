// A database's worth of modelling mistakes, for advisor.js. Each has its own collection, and:
//   rules    what the advisor must find there
//   seed     makes it
//   work     the application's queries, which are profiled; the last one's rows are returned
//   check    looks at what the advisor's commands have done, and does what their remedy leaves to people
//   corrected  the application's queries afterwards, if they are not the same
import assert from "node:assert/strict";
import { isDeepStrictEqual } from "node:util";

// All that a collection's name may hold, and what a field's may besides if queries are to name it.
export const ODD = "\"'`\\\n</script>\x1b[31m\x07\x9b\u202e\u2028é😀";
const odd = (name) => `${name}${ODD}\${x}`;
const unnameable = (name) => `$${name}.${ODD}`;

const range = (count) => Array.from({ length: count }, (_, i) => i);
const at = (seconds) => new Date(Date.UTC(2026, 0, 1, 0, 0, seconds));
const scattered = (i) => (i * 7919) % 1009;
const payload = (row) => Object.values(row).at(-1);
const names = async (collection) => (await collection.indexes()).map((index) => index.name).sort();

async function repeat(count, query) {
  let rows;
  for (const i of range(count)) rows = await query(i).toArray();
  return rows;
}

// The collection whose name the advisor made from this one's.
async function beside(db, collection, type) {
  const start = collection.collectionName.replaceAll(".", "_") + "_";
  const all = await db.listCollections({ type }).toArray();
  const found = all.filter(({ name }) => name.startsWith(start));
  assert.equal(found.length, 1);
  return db.collection(found[0].name);
}

const [reviews, samples, scan] = ["reviews", "samples", "scan"].map(unnameable);
const [time, sensor] = [unnameable("time"), odd("sensor")];
const [status, day, total, region] = ["status", "day", "total", "region"].map(odd);
const sales = (count) =>
  range(count).map((i) => ({ _id: i, [status]: `s${i % 40}`, [day]: i % 7, [total]: scattered(i), [region]: `r${i % 3}` }));
const byDay = (i) => [
  { $match: { [region]: `r${i % 3}`, [total]: { $ne: -1 } } },
  { $group: { _id: `$${day}`, sum: { $sum: `$${total}` }, most: { $max: `$${total}` } } },
  { $sort: { _id: 1 } },
];
const byRegion = [{ $group: { _id: `$${region}`, days: { $addToSet: `$${day}` } } }, { $project: { n: { $size: "$days" } } }, { $sort: { _id: 1 } }];
const [buyer, fullName] = ["buyer", "name"].map(odd);
const withBuyer = (collection) => [
  { $match: { _id: { $in: [1, 2, 3, 99] } } },
  { $lookup: { from: `people${collection.collectionName}`, localField: "by", foreignField: "_id", as: buyer } },
  { $unwind: `$${buyer}` },
  { $project: { who: `$${buyer}.${fullName}` } },
  { $sort: { _id: 1 } },
];

function family(label, parts, makeId) {
  const members = (db, c) => parts.map((part) => db.collection(`${c.collectionName}_${part}`));
  return {
    rules: ["collection-family"],
    reportedAt: (name) => `${name}_${parts[0]}`,
    async seed(db, c) {
      for (const member of members(db, c)) {
        await member.insertMany(range(5).map((i) => ({ ...makeId(i), [label]: i, [`${label}Text`]: "x" })));
        await member.createIndex({ [label]: 1 }, { unique: true });
      }
    },
    async check(db, c) {
      const whole = db.collection(c.collectionName.replaceAll(".", "_"));
      assert.deepEqual((await whole.distinct(label)).sort(), range(5));
      assert.deepEqual((await whole.distinct(label === "hit" ? "period" : "tenant")).sort(), parts);
      assert.equal(await whole.countDocuments(), 5 * parts.length);
      for (const member of members(db, c)) await member.drop();
    },
  };
}

// One such value, among more documents than a sample holds.
function large(value, join) {
  return {
    rules: ["large-document"],
    seed: (db, c) => c.insertMany(range(2000).map((_id) => (_id === 1234 ? { _id, in: { [scan]: value, n: 1 } } : { _id }))),
    async check(db, c) {
      assert.deepEqual(await c.findOne({ _id: 1234 }), { _id: 1234, in: { n: 1 } });
      const moved = await (await beside(db, c, "collection")).find({ parent: 1234 }).sort({ position: 1 }).toArray();
      assert.ok(isDeepStrictEqual(join(moved.map(({ part }) => part)), value));
    },
  };
}

export const MISTAKES = {
  products: {
    rules: ["unbounded-array"],
    seed: (db, c) =>
      c.insertMany([1500, 3].map((n, _id) => ({ _id, in: { [reviews]: range(n).map((i) => ({ text: `t${i}` })) } })).concat({ _id: 2 })),
    async check(db, c) {
      const rows = await c.find().sort({ _id: 1 }).toArray();
      assert.deepEqual(rows.map((row) => row.in?.[reviews].map(({ text }) => text).join()), [
        range(10).map((i) => `t${1490 + i}`).join(), "t0,t1,t2", undefined]);
      const moved = await beside(db, c, "collection");
      assert.equal(await moved.countDocuments(), 1503);
      assert.deepEqual(payload(await moved.findOne({ parent: 0, position: 7 })), { text: "t7" });
    },
  },
  // Not long yet, but the profiler sees it grow.
  followers: {
    rules: ["unbounded-array"],
    seed: (db, c) => c.insertOne({ _id: 1, [odd("fans")]: range(300) }),
    work: (db, c) => c.updateOne({ _id: 1 }, { $push: { [odd("fans")]: 300 } }),
    check: async (db, c) => assert.equal(await (await beside(db, c, "collection")).countDocuments(), 301),
    corrected: (db, c) => c.updateOne({ _id: 1 }, { $push: { [odd("fans")]: { $each: [301], $slice: -10 } } }),
  },
  meters: {
    rules: ["unbounded-array"],
    seed: (db, c) => c.insertOne({ _id: 1, [samples]: range(1100).map((i) => ({ t: at(i), v: i })) }),
    async check(db, c) {
      const buckets = await (await beside(db, c, "collection")).find().sort({ position: 1 }).toArray();
      assert.deepEqual(buckets.map((bucket) => payload(bucket).length), [200, 200, 200, 200, 200, 100]);
      assert.deepEqual(buckets.flatMap((bucket) => payload(bucket).map(({ v }) => v)), range(1100));
    },
  },
  files: large("é".repeat(5 << 20), (parts) => parts.join("")),
  photos: large(Buffer.alloc(9 << 20, "bytes"), (parts) => Buffer.concat(parts.map((part) => part.buffer))),
  weather: {
    rules: ["document-per-reading"],
    seed: (db, c) => c.insertMany(range(1200).map((i) => ({ [time]: at(i), [sensor]: `s${i % 4}`, celsius: i / 8 }))),
    async check(db, c) {
      assert.equal(await (await beside(db, c, "timeseries")).countDocuments({ [sensor]: "s1" }), 300);
      await c.drop();
    },
  },
  visits: family("hit", ["2026_01", "2026_02", "2026_03"], () => ({})),
  invoices: family("invoice", ["acme", "globex", `z${ODD}`], (_id) => ({ _id })),
  sales: {
    rules: ["repeated-group"],
    seed: (db, c) => c.insertMany(sales(900)),
    work: (db, c) => repeat(4, (i) => c.aggregate(byDay(i))),
    corrected: async (db, c) => repeat(4, () => db.collection(`${c.collectionName.replaceAll(".", "_")}_summary`).find()),
  },
  // No materialized view can keep a set.
  tallies: {
    rules: ["repeated-group"],
    seed: (db, c) => c.insertMany(sales(900)),
    work: (db, c) => repeat(3, () => c.aggregate(byRegion)),
    corrected: (db, c) => c.aggregate([byRegion[0], { $merge: `${c.collectionName.replaceAll(".", "_")}_summary` }]).toArray(),
  },
  orders: {
    rules: ["repeated-lookup"],
    async seed(db, c) {
      await db.collection(`people${c.collectionName}`).insertMany(range(5).map((_id) => ({ _id, [fullName]: `n${_id}`, bio: "long" })));
      await c.insertMany(range(20).map((_id) => ({ _id, by: _id % 5 })).concat({ _id: 99, by: "nobody" }));
    },
    work: (db, c) => repeat(3, () => c.aggregate(withBuyer(c))),
    corrected: (db, c) => repeat(3, () => c.find({ _id: 1 })),
  },
  // A name that is a number would go first in an object, and __proto__ would vanish.
  tickets: {
    rules: ["collection-scan"],
    seed: (db, c) => c.insertMany(sales(900).map((row) => ({ ...row, 7: row._id, ["__proto__"]: "p", ticket: 1 }))),
    work: (db, c) => c.find({ 7: { $gt: 5 }, [status]: "s1", ["__proto__"]: "p" }).sort({ [day]: -1 }).toArray(),
    check: async (db, c) => assert.deepEqual(await names(c), ["_id_", `${status}_1___proto___1_${day}_-1_7_1`]),
  },
  jobs: {
    rules: ["collection-scan"],
    seed: (db, c) => c.insertMany(range(900).map((_id) => ({ _id, owner: `o${_id}` }))),
    work: (db, c) => c.updateMany({ owner: "O5" }, { $inc: { runs: 1 } }, { collation: { locale: "en", strength: 2 } }),
    check: async (db, c) => assert.equal((await c.indexes())[1].collation.strength, 2),
  },
  scores: {
    rules: ["in-memory-sort"],
    seed: (db, c) => c.insertMany(range(900).map((i) => ({ _id: i, [odd("points")]: scattered(i) }))),
    work: (db, c) => c.find().sort({ [odd("points")]: -1 }).limit(3).toArray(),
  },
  accounts: {
    rules: ["redundant-index", "unused-index"],
    async seed(db, c) {
      await c.insertMany(range(50).map((i) => ({ a: i, b: i, c: i, d: i, e: at(1e9) })));
      await c.createIndex({ a: -1 }, { name: odd("short") });
      await c.createIndex({ c: 1 }, { name: odd("idle") });
      await c.createIndex({ a: 1, b: 1 });
      await c.createIndex({ d: 1 }, { unique: true });
      await c.createIndex({ e: 1 }, { expireAfterSeconds: 60 });
    },
    work: (db, c) => repeat(25, (a) => c.find({ a, b: a })),
    async check(db, c) {
      assert.deepEqual(await names(c), ["_id_", "a_1_b_1", "d_1", "e_1", odd("idle")]);
      assert.deepEqual((await c.indexes()).filter((index) => index.hidden).map((index) => index.name), [odd("idle")]);
    },
  },
  // Like the others in some way, and no mistakes.
  embeddings: { rules: [], seed: (db, c) => c.insertMany(range(3).map(() => ({ vector: range(1536) }))) },
  purchases: {
    rules: [],
    seed: (db, c) => c.insertMany(range(1200).map((i) => ({ placed: at(i), customerId: i % 50, state: `s${i % 3}`, sum: i }))),
    work: (db, c) => c.find({ sum: { $gte: 0 } }).toArray(),
  },
};

const shardKey = async (db, c) => (await db.client.db("config").collection("collections").findOne({ _id: c.namespace })).key;

function sharded(rule, key, row, better, work) {
  return {
    rules: [rule],
    async seed(db, c) {
      await db.admin().command({ shardCollection: c.namespace, key });
      await c.insertMany(range(1000).map(row));
      if (work) await c.createIndex({ [odd("user")]: 1 });
    },
    work,
    async check(db, c) {
      assert.deepEqual(Object.entries(await shardKey(db, c)), Object.entries(better));
    },
  };
}

const [country, shop, serial, user] = ["country", "shop", "serial", "user"].map(odd);
export const SHARDING_MISTAKES = {
  citizens: sharded("shard-key-few-values", { [country]: 1 }, (i) => ({ [country]: `c${i % 5}` }), { [country]: 1, _id: "hashed" }),
  receipts: sharded("shard-key-skewed", { [shop]: "hashed" }, (i) => ({ [shop]: i % 3 ? i : ODD }), { [shop]: "hashed", _id: 1 }),
  events: sharded("shard-key-monotonic", { [serial]: 1 }, (i) => ({ [serial]: i }), { [serial]: "hashed" }),
  ledger: sharded("shard-key-monotonic", { _id: 1 }, (_id) => ({ _id }), { _id: "hashed" }),
  // After a move its documents lie in the order of their keys, but were not made in it.
  members: {
    rules: [],
    async seed(db, c) {
      await db.admin().command({ shardCollection: c.namespace, key: { code: 1 } });
      await c.insertMany(range(1000).map((i) => ({ code: scattered(i) })));
      const { shards } = await db.admin().command({ listShards: 1 });
      for (const { _id } of shards) await db.admin().command({ moveChunk: c.namespace, find: { code: 0 }, to: _id });
    },
  },
  messages: sharded("broadcast-queries", { _id: "hashed" }, (i) => ({ [user]: i % 200 }), { [user]: "hashed", _id: 1 },
    (db, c) => repeat(12, (i) => c.find({ [user]: i }))),
};
