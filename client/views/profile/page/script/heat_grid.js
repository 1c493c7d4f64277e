// Counts the calls in a grid, with time across and duration up.
//
// Row 0 is not a duration. It has all the calls of its column, and is drawn as a bar beneath the rest.
import { bucketStart, calls, NO_BUCKET } from './calls.js';
import { timeWeight } from './data.js';
import { remembered } from './dom.js';

const MAX_ROWS = 44;

// Returns the smallest of 1, 2, 5, 10, 20 and so on that is at least `least`.
export function roundStep(least) {
  const power = 10 ** Math.max(0, Math.floor(Math.log10(least)));
  return power * [1, 2, 5, 10].find((factor) => power * factor >= least);
}

// A row has whole buckets, so that no entry of the timeline lies in two.
const durationRows = remembered(() => {
  let [lowest, highest] = [Infinity, NO_BUCKET];
  for (let i = 0; timeWeight >= 0 && i < calls.length; i++) {
    const bucket = calls.buckets[i];
    if (bucket > highest) highest = bucket;
    if (bucket < lowest && bucket !== NO_BUCKET) lowest = bucket;
  }
  if (highest === NO_BUCKET) return { firstBucket: 0, bucketsARow: 1, rows: 1 };
  const bucketsARow = [1, 2, 4, 8, 16].find((size) => (highest - lowest) / size < MAX_ROWS) ?? 32;
  const firstBucket = lowest - lowest % bucketsARow;
  return { firstBucket, bucketsARow, rows: 2 + Math.floor((highest - firstBucket) / bucketsARow) };
});

// `only` is the number of the one function to count, or null.
export const countInGrid = remembered((from, to, mostColumns, only) => {
  const { firstBucket, bucketsARow, rows } = durationRows();
  const step = roundStep(Math.max((to - from) / mostColumns, calls.slice));
  const start = Math.floor(from / step) * step;
  const columns = Math.max(1, Math.ceil((to - start) / step));
  const counts = new Float64Array(columns * rows);
  const { times, buckets, rowFunctions } = calls;
  for (let i = 0; i < calls.length; i++) {
    const column = Math.floor((times[i] - start) / step);
    if (column < 0 || column >= columns) continue;
    if (only !== null && rowFunctions[calls.rows[i]] !== only) continue;
    counts[column * rows] += calls.counts[i];
    if (rows === 1 || buckets[i] === NO_BUCKET) continue;
    counts[column * rows + 1 + Math.floor((buckets[i] - firstBucket) / bucketsARow)] += calls.counts[i];
  }
  return {
    columns, rows, step,
    countAt: (column, row) => counts[column * rows + row],
    timeOf: (column) => start + column * step,
    columnOf: (time) => (time - start) / step,
    durationOf: (row) => bucketStart(firstBucket + (row - 1) * bucketsARow),
  };
});
