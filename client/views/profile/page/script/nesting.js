// Takes the time of the selected inner calls off the selected calls around them. This follows
// CallForest::SelfValues in nested_calls.cc, so that a selection shows what a replay of it would.
import { data, unpack } from './data.js';
import { remembered } from './dom.js';

const MAX_ROUNDS = 16;

const forest = remembered(() => ({
  parents: unpack(data.timeline.nesting.parents_plus_one, Int32Array).map((parent) => parent - 1),
  nodesOfRows: unpack(data.timeline.nesting.row_nodes, Int32Array),
  tailCallers: data.timeline.nesting.tail_callers,
}));

function sumByNode(rowValues) {
  const { parents, nodesOfRows } = forest();
  const sums = new Float64Array(parents.length);
  for (let row = 0; row < nodesOfRows.length; row++) sums[nodesOfRows[row]] += rowValues[row];
  return sums;
}

const sumOf = (numbers) => numbers.reduce((sum, number) => sum + number, 0);

// Returns, for each node, the weight of the calls that it jumped to.
function spreadOverCallers(totals, room, counts, returned) {
  const spread = new Float64Array(totals.length);
  for (const [root, ...nodes] of forest().tailCallers) {
    const untimed = nodes.map((node) => (counts[node] === 0 ? 1 : counts[node] - returned[node]));
    const allRoom = sumOf(nodes.map((node) => room[node]));
    const allUntimed = sumOf(untimed);
    const held = Math.min(totals[root], allRoom);
    nodes.forEach((node, index) => {
      spread[node] += Math.round(held * room[node] / (allRoom || 1)
        + (totals[root] - held) * untimed[index] / (allUntimed || 1));
    });
  }
  return spread;
}

// Each argument has a number for each row, and so has the result.
export function withoutInnerCalls(values, rowCounts, rowsReturned) {
  const { parents, nodesOfRows, tailCallers } = forest();
  const own = sumByNode(values);
  const [counts, returned] = tailCallers.length ? [rowCounts, rowsReturned].map(sumByNode) : [];
  const room = new Float64Array(parents.length);
  let afterJumps = new Float64Array(parents.length);
  for (let round = 0; round < MAX_ROUNDS; round++) {
    const totals = new Float64Array(parents.length);
    for (let node = parents.length - 1; node >= 0; node--) {
      room[node] = Math.max(own[node] - totals[node], 0);
      totals[node] += Math.max(room[node], afterJumps[node]);
      if (parents[node] >= 0) totals[parents[node]] += totals[node];
    }
    const before = afterJumps;
    afterJumps = spreadOverCallers(totals, room, counts, returned);
    if (afterJumps.every((value, node) => value === before[node])) break;
  }
  return values.map((value, row) => {
    const node = nodesOfRows[row];
    return value && Math.max(room[node] - afterJumps[node], 0) * (value / own[node]);
  });
}
