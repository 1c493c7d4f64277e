// Adds up the calls that are selected in the heat map, as totals.h and histogram.h would.
import { bucketStart, calls, countsPlusOne, NO_BUCKET, selectCalls } from './calls.js';
import { data, timeWeight } from './data.js';
import { remembered } from './dom.js';
import { withoutInnerCalls } from './nesting.js';
import { nodeNames, nodeParents, rowNodes } from './stacks.js';

const BUCKETS_A_FUNCTION = 1024;

// The weights of which the timeline has each call's part.
export const canBeSelected = (weight) => ['count', 'time', 'counter'].includes(weight.source);

// A cell is one bucket of one function's histogram. This numbers those that have any call.
const histogramCells = remembered(() => {
  const numbers = new Map();
  const ofCalls = new Int32Array(calls.length);
  for (let i = 0; i < calls.length; i++) {
    if (calls.buckets[i] === NO_BUCKET) continue;
    const key = calls.rowFunctions[calls.rows[i]] * BUCKETS_A_FUNCTION + calls.buckets[i];
    let number = numbers.get(key);
    if (number === undefined) numbers.set(key, number = numbers.size);
    ofCalls[i] = number;
  }
  return { ofCalls, inOrder: [...numbers].sort(([a], [b]) => a - b) };
});

// It would make the first selection slow, and so is done once the page has been drawn.
export const prepareSelections = () => histogramCells();

function percentileOf(buckets, total, percentage) {
  let rank = Math.ceil(total * percentage / 100) - 1;
  for (const { count, min, max } of buckets) {
    if (rank < count) return min + Number(BigInt(max - min) * BigInt(rank) / BigInt(Math.max(count - 1, 1)));
    rank -= count;
  }
  return buckets.at(-1).max;
}

function latencyOf(buckets) {
  const count = buckets.reduce((sum, bucket) => sum + bucket.count, 0);
  const bars = new Map();
  for (const bucket of buckets) {
    const from = bucket.start && 2 ** Math.floor(Math.log2(bucket.start));
    bars.set(from, (bars.get(from) ?? 0) + bucket.count);
  }
  return {
    count, min: buckets[0].min, max: buckets.at(-1).max, bars: [...bars],
    p50: percentileOf(buckets, count, 50), p99: percentileOf(buckets, count, 99),
  };
}

// Returns each function's buckets that have any of the calls, the shortest first.
function bucketsByFunction(selected) {
  const { ofCalls, inOrder } = histogramCells();
  const counts = new Float64Array(inOrder.length);
  const mins = new Float64Array(inOrder.length).fill(Infinity);
  const maxes = new Float64Array(inOrder.length);
  for (let at = 0; at < selected.length; at++) {
    const i = selected[at];
    if (calls.buckets[i] === NO_BUCKET) continue;
    const cell = ofCalls[i];
    counts[cell] += calls.counts[i];
    if (calls.shortest[i] < mins[cell]) mins[cell] = calls.shortest[i];
    if (calls.longest[i] > maxes[cell]) maxes[cell] = calls.longest[i];
  }
  const buckets = [];
  for (const [key, cell] of inOrder) {
    if (counts[cell] === 0) continue;
    (buckets[Math.floor(key / BUCKETS_A_FUNCTION)] ??= []).push(
      { start: bucketStart(key % BUCKETS_A_FUNCTION), count: counts[cell], min: mins[cell], max: maxes[cell] });
  }
  return buckets;
}

function sumByRow(selected, column) {
  const sums = new Float64Array(calls.rowFunctions.length);
  for (let at = 0; at < selected.length; at++) sums[calls.rows[selected[at]]] += column[selected[at]];
  return sums;
}

// A row in which one call's count is unknown has no total, and is NaN.
function counterByRow(selected, plusOne) {
  const sums = new Float64Array(calls.rowFunctions.length);
  for (let at = 0; at < selected.length; at++) {
    const i = selected[at];
    sums[calls.rows[i]] += plusOne[i] === 0 ? NaN : plusOne[i] - 1;
  }
  return sums;
}

function returnedByRow(selected) {
  const sums = new Float64Array(calls.rowFunctions.length);
  for (let at = 0; at < selected.length; at++) {
    const i = selected[at];
    if (calls.buckets[i] !== NO_BUCKET) sums[calls.rows[i]] += calls.counts[i];
  }
  return sums;
}

function sumByFunction(rowValues) {
  const sums = new Float64Array(data.runs[0].functions.length);
  for (let row = 0; row < rowValues.length; row++) sums[calls.rowFunctions[row]] += rowValues[row];
  return sums;
}

// The timeline has less of a call than the list of the slowest has, so that is used where it can be.
function describeCall(i) {
  const { functions, slowest } = data.runs[0];
  const name = functions[calls.rowFunctions[calls.rows[i]]].name;
  const [at, duration] = [calls.times[i], calls.longest[i]];
  const timeOf = (call) => call.at + (data.timeline.is_by_end ? call.duration : 0);
  const isSame = (call) => call.duration === duration && Math.abs(timeOf(call) - at) < calls.slice;
  const stack = [];
  for (let node = rowNodes[0][calls.rows[i]]; node !== 0; node = nodeParents[node]) {
    stack.push(data.names[nodeNames[node]][0]);
  }
  return slowest.find(isSame) ?? { name, duration, at, stack, isRough: calls.slice > 1 };
}

// Of an entry with several calls, only the slowest is known.
function slowestOf(selected) {
  const wanted = Math.max(data.runs[0].slowest.length, 10);
  let found = [];
  let bar = -1;
  const keepSlowest = () => {
    found = found.sort((a, b) => calls.longest[b] - calls.longest[a]).slice(0, wanted);
    if (found.length === wanted) bar = calls.longest[found.at(-1)];
  };
  for (let at = 0; at < selected.length; at++) {
    const i = selected[at];
    if (calls.longest[i] <= bar || calls.buckets[i] === NO_BUCKET) continue;
    if (found.push(i) === 4 * wanted) keepSlowest();
  }
  keepSlowest();
  return found.map(describeCall);
}

// Returns what figures.js needs of a run, in the shape of the page's own data.
export function addUpSelection(selection) {
  const selected = selectCalls(selection);
  const counts = sumByRow(selected, calls.counts);
  const values = data.weights.map((weight) => {
    if (weight.source === 'count') return counts;
    if (weight.source === 'time') return sumByRow(selected, calls.totals);
    return weight.source === 'counter' ? counterByRow(selected, countsPlusOne(weight.counter)) : null;
  });
  const returned = remembered(() => returnedByRow(selected));
  const ownValues = [];
  const rowSelf = (weight) => {
    if (ownValues[weight]) return ownValues[weight];
    const known = values[weight].map((value) => value || 0);
    ownValues[weight] = data.weights[weight].is_inclusive ? withoutInnerCalls(known, counts, returned()) : known;
    return ownValues[weight];
  };

  const hasTime = timeWeight >= 0;
  const totals = values.map((rowValues) => rowValues && sumByFunction(rowValues));
  const ownTimes = hasTime ? sumByFunction(rowSelf(timeWeight)) : [];
  const buckets = hasTime ? bucketsByFunction(selected) : [];
  const functions = data.runs[0].functions.map((own, index) => ({
    ...own,
    values: totals.map((sums) => (!sums || Number.isNaN(sums[index]) ? null : sums[index])),
    own: Math.round(ownTimes[index] ?? 0),
    latency: buckets[index] ? latencyOf(buckets[index]) : null,
  }));
  return {
    rowSelf,
    functions: functions.filter((own) => own.values[0] > 0),
    slowest: hasTime ? slowestOf(selected) : [],
  };
}
