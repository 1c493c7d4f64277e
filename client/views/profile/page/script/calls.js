// The entries of timeline.h, as an array for each field. An entry is one call, or several that took
// about as long. `calls` is null if the page has no timeline.
import { data, unpack } from './data.js';

const SUB_BUCKETS = 16;
export const NO_BUCKET = -1; // For a call that did not return.

// The buckets are those of histogram.h, numbered from 0.
function bucketOf(ns) {
  const high = Math.floor(ns / 2 ** 32);
  const bits = high ? 64 - Math.clz32(high) : 32 - Math.clz32(ns);
  const dropped = Math.max(bits - 5, 0);
  return dropped * SUB_BUCKETS + (high ? Math.floor(ns / 2 ** dropped) : ns >>> dropped);
}

export function bucketStart(bucket) {
  const dropped = Math.max(Math.floor(bucket / SUB_BUCKETS) - 1, 0);
  return (bucket - dropped * SUB_BUCKETS) * 2 ** dropped;
}

function readCalls(timeline) {
  const rows = unpack(timeline.rows, Int32Array);
  const times = unpack(timeline.time_steps);
  const counts = unpack(timeline.counts);
  const totals = unpack(timeline.totals_plus_one);
  const extremes = unpack(timeline.extremes);
  const shortest = new Float64Array(rows.length);
  const longest = extremes.length ? new Float64Array(rows.length) : shortest;
  const buckets = new Int16Array(rows.length);
  let time = 0;
  let extreme = 0;
  let [start, end] = [timeline.start, timeline.end];
  for (let i = 0; i < rows.length; i++) {
    const half = times[i] / 2;
    time += Number.isInteger(half) ? half : -half - 0.5;
    times[i] = time;
    if (time < start) start = time;
    if (time >= end) end = time + 1;
    const hasReturned = totals[i] > 0;
    if (hasReturned) totals[i]--;
    shortest[i] = counts[i] === 1 ? totals[i] : extremes[extreme++];
    longest[i] = counts[i] === 1 ? totals[i] : extremes[extreme++];
    buckets[i] = hasReturned ? bucketOf(shortest[i]) : NO_BUCKET;
  }
  return {
    length: rows.length, start, end, slice: timeline.slice, rows, times, counts, totals, shortest, longest, buckets,
    rowFunctions: unpack(timeline.row_functions, Int32Array),
  };
}

export const calls = data.timeline ? readCalls(data.timeline) : null;

const counterColumns = [];
export const countsPlusOne = (counter) => counterColumns[counter] ??= unpack(data.timeline.counters_plus_one[counter]);

// Returns the indexes of the entries that a selection has. A range has its start, but not its end.
export function selectCalls({ from, to, min, max, only }) {
  const { times, shortest, buckets, rows, rowFunctions } = calls;
  const limitsDuration = min > 0 || max < Infinity;
  const selected = new Int32Array(calls.length);
  let count = 0;
  for (let i = 0; i < calls.length; i++) {
    if (times[i] < from || times[i] >= to) continue;
    if (limitsDuration && (buckets[i] === NO_BUCKET || shortest[i] < min || shortest[i] >= max)) continue;
    if (only === null || rowFunctions[rows[i]] === only) selected[count++] = i;
  }
  return selected.subarray(0, count);
}
