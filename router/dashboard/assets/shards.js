// A shard has one colour all over the page, for as long as the page is open.
import { h } from "./dom.js";

const PALETTE_SIZE = 8; // Of theme.css.
const GOLDEN_ANGLE = 137.508;
const numbers = new Map();

export function colourOf(shard) {
  if (!numbers.has(shard)) numbers.set(shard, numbers.size);
  const number = numbers.get(shard);
  if (number < PALETTE_SIZE) return `var(--series-${number})`;
  return `oklch(${0.6 + (number % 3) * 0.08} 0.11 ${(number * GOLDEN_ANGLE) % 360})`;
}

export const byName = (a, b) => a.localeCompare(b, "en", { numeric: true });

export const swatch = (colour) => h("i.swatch", { style: { background: colour } });
export const shardLabel = (shard) => h("span.shard", swatch(colourOf(shard)), h("bdi", shard));
