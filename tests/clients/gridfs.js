import assert from "node:assert/strict";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { GridFSBucket, MongoClient } from "mongodb";

const CHUNK_BYTES = 255 * 1024; // The drivers' default.
const CHUNKS = 70; // More than a document, or one reply, can hold.

// Every four bytes hold their own offset, so that a chunk out of place shows.
function makeContent() {
  const content = Buffer.alloc(CHUNKS * CHUNK_BYTES - 1000);
  for (let at = 0; at < content.length; at += 4) content.writeUInt32LE(at, at);
  return content;
}

// With `sharded`, the file's chunks are spread over the shards.
export async function gridfs(uri, { sharded }) {
  const client = new MongoClient(uri);
  try {
    const database = client.db("node_gridfs");
    const chunks = database.collection("fs.chunks");
    if (sharded) {
      const key = { files_id: 1, n: 1 };
      await client.db("admin").command({ shardCollection: chunks.namespace, key, unique: true });
    }
    const bucket = new GridFSBucket(database);
    const upload = bucket.openUploadStream("scan.bin", { metadata: { site: "Thebes" } });
    if (sharded) await moveAway(client, chunks, { files_id: upload.id, n: CHUNKS / 2 });
    const content = makeContent();
    await pipeline(Readable.from([content]), upload);
    assert.equal(await chunks.countDocuments(), CHUNKS);

    await readBack(bucket, upload.id, content);
    await bucket.delete(upload.id);
    assert.equal(await chunks.countDocuments(), 0);
    await assert.rejects(buffer(bucket.openDownloadStream(upload.id)), /FileNotFound/);
  } finally {
    await client.close();
  }
}

// Gives the keys from `middle` upwards to a shard other than the database's own.
async function moveAway(client, { namespace, dbName }, middle) {
  const config = client.db("config");
  const { primary } = await config.collection("databases").findOne({ _id: dbName });
  const other = await config.collection("shards").findOne({ _id: { $ne: primary } });
  await client.db("admin").command({ split: namespace, middle });
  await client.db("admin").command({ moveChunk: namespace, find: middle, to: other._id });
}

async function readBack(bucket, id, content) {
  const [file] = await bucket.find({ "metadata.site": "Thebes" }).toArray();
  assert.deepEqual([file.filename, file.length], ["scan.bin", content.length]);
  assert.ok(content.equals(await buffer(bucket.openDownloadStream(id))), "the file differs");

  await bucket.rename(id, "sherd.bin");
  const middle = (CHUNKS / 2) * CHUNK_BYTES;
  const range = { start: middle - 10, end: middle + 10 };
  const part = await buffer(bucket.openDownloadStreamByName("sherd.bin", range));
  assert.deepEqual(part, content.subarray(range.start, range.end));
}
