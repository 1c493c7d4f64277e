// What the mouse, a finger and the keys do in the heat map.
import { calls } from './calls.js';
import { data, timeWeight } from './data.js';
import { byId } from './dom.js';
import { callNoun, currentGrid, placeOver, rowAtHeight, timeRangeText } from './heat_map.js';
import { change, offer, state } from './state.js';
import { counted, duration } from './text.js';

const MAX_OFFERED_FUNCTIONS = 2000;
const NO_RANGE = { from: '', to: '', min: '', max: '' };

// The cell under the pointer or the keys, and the one at which a selection began.
let heatCursor = { column: 0, row: 0 };
let anchor = null;

const within = (number, count) => Math.min(Math.max(number, 0), count - 1);

// A selection that has some of the bars has all durations.
function cellsBetween(grid, one, other) {
  const bottom = Math.min(one.row, other.row);
  return {
    left: Math.min(one.column, other.column), right: Math.max(one.column, other.column) + 1,
    bottom, top: bottom === 0 ? grid.rows : Math.max(one.row, other.row) + 1,
  };
}

function selectToCursor(options) {
  const grid = currentGrid();
  const { left, right, bottom, top } = cellsBetween(grid, anchor, heatCursor);
  change({
    from: grid.timeOf(left), to: grid.timeOf(right),
    min: bottom > 1 ? grid.durationOf(bottom) : '', max: top < grid.rows ? grid.durationOf(top) : '',
  }, options);
}

function moveHeatCursor(column, row) {
  const grid = currentGrid();
  heatCursor = { column: within(column, grid.columns), row: within(row, grid.rows) };
  const cell = heatCursor;
  const sides = { left: cell.column, right: cell.column + 1, bottom: cell.row, top: cell.row + 1 };
  placeOver(byId('heat-cursor'), grid, sides);
  const time = timeRangeText(grid.timeOf(cell.column), grid.timeOf(cell.column + 1), grid.step);
  const taking = cell.row === 0 ? ''
    : `, taking ${duration(grid.durationOf(cell.row))} to ${duration(grid.durationOf(cell.row + 1))}`;
  byId('cell').textContent = `${counted(grid.countAt(cell.column, cell.row), callNoun)} from ${time}${taking}`;
}

function hideHeatCursor() {
  byId('heat-cursor').hidden = true;
  const slice = duration(calls.slice);
  let note = timeWeight >= 0 ? 'A call stands where it began.' : 'A bar has the hits of its time.';
  if (data.timeline.is_merged) note += ` There are so many that their times are kept only to ${slice}.`;
  if (data.timeline.is_by_end) {
    note = `The kernel added these up every ${slice}, as they ended. A recording has the time of each.`;
  }
  byId('cell').textContent = note;
}

function followPointer(event) {
  const grid = currentGrid();
  const area = byId('heat').getBoundingClientRect();
  const column = Math.floor((event.clientX - area.left) / area.width * grid.columns);
  moveHeatCursor(column, rowAtHeight(grid, event.clientY - area.top));
  if (event.type === 'pointerdown') anchor = heatCursor;
  const isDragging = byId('heat').hasPointerCapture(event.pointerId);
  if (isDragging) placeOver(byId('heat-selection'), grid, cellsBetween(grid, anchor, heatCursor));
}

function obeyHeatKey(event) {
  const stride = Math.ceil(currentGrid().columns / 10);
  const steps = {
    ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1],
    PageUp: [-stride, 0], PageDown: [stride, 0], Home: [-Infinity, 0], End: [Infinity, 0],
  }[event.key];
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  if (steps) {
    const goesOn = anchor !== null;
    anchor = event.shiftKey ? anchor ?? heatCursor : null;
    moveHeatCursor(heatCursor.column + steps[0], heatCursor.row + steps[1]);
    if (anchor) selectToCursor({ goesOn });
  } else if (event.key === 'Enter' || event.key === ' ') {
    anchor = heatCursor;
    selectToCursor();
  } else if (event.key === 'Escape') {
    anchor = null;
    change(NO_RANGE);
  } else {
    return;
  }
  event.preventDefault();
}

function offerFunctions() {
  const { functions } = data.runs[0];
  const options = functions.slice(0, MAX_OFFERED_FUNCTIONS).map((own, index) => new Option(own.short_name, index));
  byId('only').append(new Option('all functions', ''), ...options);
  byId('only').hidden = functions.length < 2;
  byId('only').addEventListener('change', () => change({ only: byId('only').value }));
}

// Each of these buttons disables itself, which would drop the keyboard's focus.
function changeOnClick(id, changes) {
  byId(id).addEventListener('click', () => {
    anchor = null;
    change(changes());
    byId('heat').focus({ preventScroll: true });
  });
}

export function startHeatMap() {
  if (!calls) return;
  byId('when').hidden = false;
  byId('when-title').textContent = timeWeight >= 0 ? 'Duration over time' : 'Hits over time';
  offer('clocks', 'clock', [['start', 'since the start'], ['day', `time of day (${data.zone})`]]);
  offerFunctions();
  hideHeatCursor();
  changeOnClick('clear', () => ({ ...NO_RANGE, only: '' }));
  changeOnClick('narrow', () => ({ start: state.from, end: state.to }));
  changeOnClick('widen', () => ({ start: '', end: '' }));

  const heat = byId('heat');
  heat.addEventListener('pointerdown', (event) => {
    if (event.button !== 0) return;
    heat.setPointerCapture(event.pointerId);
    followPointer(event);
  });
  heat.addEventListener('pointermove', followPointer);
  heat.addEventListener('pointerup', (event) => heat.hasPointerCapture(event.pointerId) && selectToCursor());
  heat.addEventListener('pointerleave', hideHeatCursor);
  heat.addEventListener('keydown', obeyHeatKey);
  heat.addEventListener('focus', () => {
    if (heat.matches(':focus-visible')) moveHeatCursor(heatCursor.column, heatCursor.row);
  });
  heat.addEventListener('blur', hideHeatCursor);
}
