import assert from "node:assert/strict";
import { Decimal128, MongoClient } from "mongodb";

export const LARGE_DOCUMENT_BYTES = 1 << 20;

// What an application does first, with none of the driver's settings changed.
export async function crud(uri) {
  const client = new MongoClient(uri);
  try {
    const shop = client.db("node_crud");
    await shop.dropDatabase();
    const items = shop.collection("items");
    await create(items);
    await read(items);
    await change(items);
    await remove(shop, items);
  } finally {
    await client.close();
  }
}

const range = (count) => Array.from({ length: count }, (_, i) => i);
const ids = (cursor) => cursor.map((item) => item._id).toArray();

async function create(items) {
  const varied = {
    name: "陶片",
    price: Decimal128.fromString("9.90"),
    added: new Date(0),
    sizes: [1, 2.5, null],
    text: "x".repeat(LARGE_DOCUMENT_BYTES),
  };
  const { insertedId } = await items.insertOne(varied);
  assert.deepEqual(await items.findOne({ _id: insertedId }), varied);
  assert.equal((await items.deleteOne({ _id: insertedId })).deletedCount, 1);

  const many = range(250).map((i) => ({ _id: i, kind: i % 5, stock: i }));
  assert.equal((await items.insertMany(many)).insertedCount, 250);
  await assert.rejects(items.insertOne({ _id: 7 }), { code: 11000, keyValue: { _id: 7 } });
  assert.equal(await items.createIndex({ kind: 1, stock: -1 }), "kind_1_stock_-1");
}

async function read(items) {
  assert.deepEqual(await ids(items.find().sort({ _id: 1 })), range(250));
  assert.deepEqual(await ids(items.find({ kind: 4 }).sort({ stock: -1 }).limit(2)), [249, 244]);
  assert.equal(await items.findOne({ _id: -1 }), null);
  assert.equal(await items.countDocuments({ kind: 1 }), 50);
  assert.equal(await items.estimatedDocumentCount(), 250);
  assert.deepEqual((await items.distinct("kind")).sort(), range(5));
  const largest = items.aggregate([
    { $group: { _id: "$kind", stock: { $sum: "$stock" } } },
    { $sort: { stock: -1 } },
    { $limit: 1 },
  ]);
  assert.deepEqual(await largest.toArray(), [{ _id: 4, stock: 6325 }]);

  const abandoned = items.find();
  assert.ok(await abandoned.next());
  await abandoned.close();
}

async function change(items) {
  assert.equal((await items.updateOne({ _id: 1 }, { $inc: { stock: 9 } })).modifiedCount, 1);
  assert.equal((await items.updateMany({ kind: 2 }, { $set: { sale: true } })).modifiedCount, 50);
  assert.equal((await items.replaceOne({ _id: 300 }, { kind: 9 }, { upsert: true })).upsertedId, 300);
  const after = { returnDocument: "after" };
  assert.deepEqual(await items.findOneAndUpdate({ _id: 1 }, { $inc: { stock: 1 } }, after), {
    _id: 1,
    kind: 1,
    stock: 11,
  });
  const bulk = await items.bulkWrite([
    { insertOne: { document: { _id: 301 } } },
    { updateOne: { filter: { _id: 301 }, update: { $set: { kind: 9 } } } },
    { deleteMany: { filter: { kind: 9 } } },
  ]);
  assert.deepEqual([bulk.insertedCount, bulk.modifiedCount, bulk.deletedCount], [1, 1, 2]);
}

async function remove(shop, items) {
  assert.equal((await items.deleteMany({ sale: true })).deletedCount, 50);
  assert.equal(await items.countDocuments(), 200);
  const names = () => shop.listCollections().map((entry) => entry.name).toArray();
  assert.deepEqual(await names(), ["items"]);
  assert.equal(await items.drop(), true);
  assert.deepEqual(await names(), []);
}
