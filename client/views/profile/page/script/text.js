// Numbers and times as text. They are rounded as pmuclient rounds them.
import { data } from './data.js';

const numberFormat = new Intl.NumberFormat('en-US', { maximumFractionDigits: 0 });

export const count = (number) => numberFormat.format(number);
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? '' : 's'}`;

// toFixed rounds an exact half up, where C++ rounds it to an even digit.
function rounded(value, decimals) {
  const scale = 10 ** decimals;
  const isHalf = Number.isInteger(value * 8) && (value * scale) % 1 === 0.5;
  return (isHalf ? 2 * Math.round(value * scale / 2) / scale : value).toFixed(decimals);
}

export const percent = (part, whole) => `${rounded(100 * part / (whole || 1), 1)}%`;

export function duration(ns) {
  const units = ['ns', 'µs', 'ms', 's'];
  let value = Math.round(ns);
  let unit = 0;
  for (; value >= 999.5 && unit < units.length - 1; unit++) value /= 1000;
  let decimals = 0;
  if (unit > 0 && value < 99.95) decimals = value < 9.995 ? 2 : 1;
  return `${rounded(value, decimals)}\xa0${units[unit]}`;
}

export const amount = (weight, value) => (data.weights[weight].is_time ? duration(value) : count(value));

export function changeText(before, after) {
  if (before === after) return 'same';
  return before ? (after < before ? '' : '+') + percent(after - before, before) : 'new';
}

// `ns` counts from the trace's start. The text has enough decimals to tell apart times `step` apart.
export function momentText(ns, step, isTimeOfDay) {
  const decimals = Math.max(0, 9 - Math.floor(Math.log10(step)));
  if (!isTimeOfDay) return `${(ns / 1e9).toFixed(decimals)}\xa0s`;
  const DAY_NS = 86400e9;
  const sinceMidnight = ((data.start_in_day + ns) % DAY_NS + DAY_NS) % DAY_NS;
  const time = new Date(Math.floor(sinceMidnight / 1e9) * 1000).toISOString().slice(11, 19);
  const fraction = String(sinceMidnight % 1e9).padStart(9, '0');
  return `${time}.${fraction.slice(0, Math.max(decimals, 3))}`;
}
