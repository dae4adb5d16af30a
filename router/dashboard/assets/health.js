// Judges what the router reports. It makes no elements.
import * as format from "./format.js";

export const LAGGING_MILLIS = 5000;
const LOW_DISK_SHARE = 0.05;

export const shardsOf = (cluster) => cluster.sets.filter((set) => set.role === "shard");

const TITLES = { routers: "Routers", config: "Config servers" };
export const titleOf = (set) => TITLES[set.role] ?? set.name;

// A deposed primary may not know yet, so the highest term counts.
export function primaryOf(set) {
  const claimants = set.members.filter((member) => member.replication?.state === "PRIMARY");
  return claimants.sort((a, b) => b.replication.term - a.replication.term)[0];
}

// What the primary knows of a member: { responsive, lagMillis, lagEntries }.
export function progressOf(set, member) {
  return primaryOf(set)?.replication.members?.find(({ name }) => name === member.address);
}

export function stateOf(member) {
  if (member.failure) return "down";
  return member.replication?.state.toLowerCase() ?? "routing";
}

// Nothing if it is well.
export function troubleOf(set, member) {
  // The last clause is the cause; those before it only repeat the address.
  if (member.failure) return `does not answer: ${member.failure.split(": ").at(-1)}`;
  const state = stateOf(member);
  if (!["primary", "secondary", "routing"].includes(state)) return `is in the state ${state}`;
  const { freeBytes, low } = member.diskSpace ?? {};
  const room = `has only ${format.bytes(freeBytes)} of disk left`;
  if (low) return `${room}, and takes no more data`;
  if (freeBytes < member.storage?.diskBytes * LOW_DISK_SHARE) return room;
  const progress = progressOf(set, member);
  if (progress?.responsive === false) return "does not answer its primary";
  if (progress?.lagMillis >= LAGGING_MILLIS)
    return `is ${format.millis(progress.lagMillis)} behind`;
  return undefined;
}

const OUTAGES = {
  shard: (set) => `${set.name} has no primary: requests that need it wait, and then fail`,
  config: () => "The config servers have no primary: placement and definitions cannot change",
};

// [{ level, text }], the worst first.
export function problemsOfSet(set) {
  const problems = [];
  if (set.role in OUTAGES && !primaryOf(set)) {
    problems.push({ level: "bad", text: OUTAGES[set.role](set) });
  }
  for (const member of set.members) {
    const trouble = troubleOf(set, member);
    if (trouble)
      problems.push({ level: "warn", text: `${member.address} (${set.name}) ${trouble}` });
  }
  return problems;
}

export function problemsOf(cluster) {
  const problems = cluster.sets.flatMap(problemsOfSet);
  if (cluster.catalogFailure && primaryOf(cluster.sets.at(-1))) {
    problems.push({ level: "warn", text: `The catalog cannot be read: ${cluster.catalogFailure}` });
  }
  if (cluster.catalog?.shards.length === 0) {
    problems.push({ level: "warn", text: "There are no shards yet: add one with sh.addShard()" });
  }
  return problems.sort((a, b) => (b.level === "bad") - (a.level === "bad"));
}
