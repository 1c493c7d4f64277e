// The table of functions: the probed ones, with the figures of `stat`, or all that are on a stack.
import { data, isDiff, timeWeight } from './data.js';
import { button, byId, element, remembered } from './dom.js';
import { currentRuns, currentWeight, isWeightKnown, pairedFunctions } from './figures.js';
import { currentSearch, searchForExactly } from './search.js';
import { nodeNames, outermostNodes } from './stacks.js';
import { change, showChoice, state } from './state.js';
import { amount, changeText, count, duration, percent } from './text.js';

const FIRST_ROWS = 12;
let shownRows = FIRST_ROWS;

// A column has a `heading`, a row's `value`, which is null if unknown, and a `text` for a value.
// A row has a `name` to show, a `frame` to search for, and whatever its columns need.

// `valueIn` takes a row and the number of a run. A diff has a column for each run, and the change.
function columnsOf(heading, valueIn, text) {
  if (!isDiff) return [{ heading, value: (row) => valueIn(row, 0), text }];
  return [
    { heading: `${heading} before`, value: (row) => valueIn(row, 0), text },
    { heading, value: (row) => valueIn(row, 1), text },
    {
      heading: `${heading} change`,
      value: (row) => valueIn(row, 1) - valueIn(row, 0),
      text: (_, row) => changeText(valueIn(row, 0), valueIn(row, 1)),
    },
  ];
}

// A diff has no room for more than the later run's figure here.
const laterColumn = (heading, valueOf, text) => ({
  heading, value: ({ sides }) => (sides.at(-1) ? valueOf(sides.at(-1)) ?? null : null), text,
});

function probedTable() {
  const rows = pairedFunctions().map((sides) => {
    const own = sides.at(-1) ?? sides[0];
    return { name: own.short_name, title: own.name, frame: own.frame, sides };
  });
  const columns = [];
  data.weights.forEach((own, weight) => {
    if (!isWeightKnown(weight)) return;
    const valueIn = (row, run) => (row.sides[run] ? row.sides[run].values[weight] : 0);
    const text = (value) => amount(weight, value);
    if (weight === timeWeight) {
      columns.push(...columnsOf('total time', valueIn, text));
      columns.push({ ...laterColumn('own time', (side) => side.own, text), hasBar: true });
      if (!data.runs.at(-1).functions.some((side) => side.latency)) return;
      for (const key of ['min', 'p50', 'p99', 'max']) {
        columns.push(laterColumn(key, (side) => side.latency?.[key], duration));
      }
    } else if (!isDiff || weight === 0 || weight === currentWeight()) {
      columns.push(...columnsOf(own.name, valueIn, text));
    }
  });
  return { rows, columns, usualOrder: timeWeight >= 0 ? 'total time' : data.weights[currentWeight()].name };
}

const outermost = remembered(outermostNodes);

// A recursive function's total counts each stack once.
function weighNames({ self, total }) {
  const sums = { own: new Float64Array(data.names.length), total: new Float64Array(data.names.length) };
  const isOutermost = outermost();
  for (let node = 1; node < self.length; node++) {
    sums.own[nodeNames[node]] += self[node];
    if (isOutermost[node]) sums.total[nodeNames[node]] += total[node];
  }
  return sums;
}

function framesTable() {
  const weight = currentWeight();
  const values = currentRuns().map((run) => run.nodeValues(weight));
  const sums = values.map(weighNames);
  const rows = [];
  data.names.forEach(([name, module], index) => {
    if (sums.some(({ total }) => total[index] > 0)) rows.push({ name, title: module, frame: name, index });
  });
  const text = (value) => amount(weight, value);
  const [own, total] = ['own', 'total'].map((kind) =>
    columnsOf(`${kind} ${data.weights[weight].name}`, (row, run) => sums[run][kind][row.index], text));
  const share = {
    heading: 'share', value: (row) => sums.at(-1).total[row.index], hasBar: true,
    text: (value) => percent(value, values.at(-1).total[0]),
  };
  return { rows, columns: [...total, share, ...own], usualOrder: `total ${data.weights[weight].name}` };
}

// Numbers usually go from the largest down, and names from A up.
function sortRows(rows, column, isReversed) {
  const keyed = rows.map((row) => [column ? column.value(row) ?? -Infinity : row.name, row]);
  const direction = Boolean(column) === isReversed ? 1 : -1;
  keyed.sort(([a], [b]) => direction * ((a > b) - (a < b)));
  return keyed.map(([, row]) => row);
}

function headingCell(heading, sortedBy, isReversed) {
  const isSortedBy = heading === sortedBy;
  const sort = isSortedBy && !isReversed ? `-${heading}` : heading;
  const cell = element('th', '', button(heading, () => change({ sort })));
  cell.scope = 'col';
  if (isSortedBy) cell.setAttribute('aria-sort', (heading === 'function') === isReversed ? 'descending' : 'ascending');
  return cell;
}

function tableRow(row, columns, largest) {
  const name = button(row.name, () => searchForExactly(row.frame));
  name.title = row.title;
  const cells = columns.map((column, index) => {
    const value = column.value(row);
    const cell = element('td', column.hasBar ? 'share' : '', value === null ? '?' : column.text(value, row));
    if (value !== null) cell.dataset.value = value;
    if (column.hasBar) cell.style.setProperty('--share', percent(value ?? 0, largest[index]));
    return cell;
  });
  return element('tr', '', element('td', '', name), ...cells);
}

export function showTable() {
  const showsAll = state.table === 'all';
  const { rows, columns, usualOrder } = showsAll ? framesTable() : probedTable();
  const headings = ['function', ...columns.map(({ heading }) => heading)];
  const asked = state.sort.replace(/^-/, '');
  const sortedBy = headings.includes(asked) ? asked : usualOrder;
  const isReversed = sortedBy === asked && asked !== state.sort;

  // A search for a caller matches no probed function, and then leaves the table whole.
  const { test } = currentSearch();
  const matching = test ? rows.filter((row) => test(row.frame)) : [];
  const sorted = sortRows(matching.length ? matching : rows, columns[headings.indexOf(sortedBy) - 1], isReversed);
  const largest = columns.map((column) =>
    column.hasBar && rows.reduce((most, row) => Math.max(most, column.value(row)), 0));

  const table = byId('table');
  const focused = table.contains(document.activeElement) ? document.activeElement.textContent : null;
  table.replaceChildren(
    element('thead', '', element('tr', '', ...headings.map((heading) => headingCell(heading, sortedBy, isReversed)))),
    element('tbody', '', ...sorted.slice(0, shownRows).map((row) => tableRow(row, columns, largest))));
  [...table.querySelectorAll('button')].find((own) => own.textContent === focused)?.focus({ preventScroll: true });
  showChoice('tables', showsAll ? 'all' : 'probed');
  byId('more-rows').hidden = sorted.length <= shownRows;
  byId('more-rows').textContent = `Show more of the ${count(sorted.length)}`;
}

export function startTable() {
  byId('more-rows').addEventListener('click', () => {
    shownRows *= 4;
    showTable();
  });
}
