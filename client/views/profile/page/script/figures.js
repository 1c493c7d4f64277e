// The figures that all parts of the page show: those of the whole trace, or of the selection.
import { calls } from './calls.js';
import { data, isDiff, timeWeight, unpack } from './data.js';
import { remembered } from './dom.js';
import { addUpSelection, canBeSelected } from './selection.js';
import { weighNodes } from './stacks.js';
import { numberIn, state } from './state.js';

// Returns null if nothing is selected.
export function currentSelection() {
  if (!calls) return null;
  const only = numberIn('only', null);
  const selection = {
    from: numberIn('from', -Infinity), to: numberIn('to', Infinity),
    min: numberIn('min', 0), max: numberIn('max', Infinity),
    only: data.runs[0].functions[only] ? only : null,
  };
  const limitsNothing = selection.from === -Infinity && selection.to === Infinity
    && selection.min === 0 && selection.max === Infinity && selection.only === null;
  return limitsNothing ? null : selection;
}

function withNodeValues({ functions, slowest, rowSelf }, run) {
  const known = [];
  return { functions, slowest, nodeValues: (weight) => known[weight] ??= weighNodes(run, rowSelf(weight)) };
}

const wholeRuns = data.runs.map((run, index) =>
  withNodeValues({ ...run, rowSelf: (weight) => unpack(run.row_self[weight]) }, index));
const selectedRuns = remembered((selection) => [withNodeValues(addUpSelection(selection), 0)]);

// Each run has `functions`, `slowest` and `nodeValues(weight)`.
export function currentRuns() {
  const selection = currentSelection();
  return selection ? selectedRuns(selection) : wholeRuns;
}

export const isWeightKnown = (weight) => !currentSelection() || canBeSelected(data.weights[weight]);

export function currentWeight() {
  const named = data.weights.findIndex((weight) => weight.name === state.weight);
  const weight = named < 0 ? data.weight : named;
  return isWeightKnown(weight) ? weight : Math.max(timeWeight, 0);
}

// The node values that make the widths. A diff can use both runs together, so that nothing is hidden.
export function widthValues() {
  const values = currentRuns().map((run) => run.nodeValues(currentWeight()));
  if (isDiff && state.width === 'before') return [values[0]];
  return isDiff && state.width === 'after' ? [values[1]] : values;
}

// Returns, for each probed function, its figures in each run, or undefined where it has none.
export function pairedFunctions() {
  const runs = currentRuns();
  const pairs = new Map();
  runs.forEach((run, index) => {
    for (const own of run.functions) {
      // Two builds have two paths, so the function's own name pairs them unless it is taken.
      const key = [own.function, own.name].find((name) => !pairs.get(name)?.[index]) ?? own;
      if (!pairs.has(key)) pairs.set(key, runs.map(() => undefined));
      pairs.get(key)[index] = own;
    }
  });
  return [...pairs.values()];
}
