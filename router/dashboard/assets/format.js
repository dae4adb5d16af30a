// Figures as text, with three digits at most.

export const NOTHING = "–";

// `units` are [name, size], ascending.
function scaled(units, separator) {
  return (value) => {
    if (value === null || value === undefined) return NOTHING;
    const [name, size] = units.findLast((unit) => value >= unit[1] * 0.9995) ?? units[0];
    const number = value / size;
    const digits = number < 1 ? number.toFixed(2) : number.toPrecision(3);
    return `${Number(digits)}${separator}${name}`;
  };
}

const thousands = (...names) => names.map((name, power) => [name, 1000 ** power]);

export const count = scaled(thousands("", "k", "M", "B"), "");
export const bytes = scaled(thousands("B", "kB", "MB", "GB", "TB", "PB"), " ");
const seconds = scaled(thousands("µs", "ms", "s"), " ");
export const micros = (value) => (value >= 600e6 ? age(value / 1e6) : seconds(value));
export const millis = (value) => (value === 0 ? "0 ms" : micros(value && value * 1000));

export const whole = (value) => value.toLocaleString("en-US");
export const plural = (value, noun) => `${whole(value)} ${noun}${value === 1 ? "" : "s"}`;
export const percent = (share) => `${share * 100}%`;
export const clock = (time) => new Date(time).toLocaleTimeString("en-GB");

const AGES = [
  ["s", 1],
  ["min", 60],
  ["h", 3600],
  ["d", 86400],
];

export function age(seconds) {
  const [name, size] = AGES.findLast((unit) => seconds >= unit[1]) ?? AGES[0];
  return `${Math.max(Math.floor(seconds / size), 0)} ${name}`;
}

export const sum = (values) => values.reduce((total, value) => total + (value ?? 0), 0);
