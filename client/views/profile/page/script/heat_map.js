// Draws the heat map, its axes and the selection in it.
import { calls } from './calls.js';
import { data, timeWeight } from './data.js';
import { byId, element, remembered, styleValue } from './dom.js';
import { currentRuns, currentSelection } from './figures.js';
import { countInGrid, roundStep } from './heat_grid.js';
import { numberIn, showChoice, state } from './state.js';
import { count, counted, duration, momentText } from './text.js';

const CELLS_PX = 150;
const BARS_PX = 34;
const MIN_COLUMN_PX = 5;

export const callNoun = timeWeight >= 0 ? 'call' : 'hit';

function shownTime() {
  const start = Math.max(numberIn('start', calls.start), calls.start);
  const end = Math.min(numberIn('end', calls.end), calls.end);
  return start < end ? [start, end] : [calls.start, calls.end];
}

function gridSettings() {
  const mostColumns = Math.max(10, Math.floor(byId('heat').clientWidth / MIN_COLUMN_PX));
  return [...shownTime(), mostColumns, currentSelection()?.only ?? null];
}

export const currentGrid = () => countInGrid(...gridSettings());

const heightOf = (grid) => (grid.rows > 1 ? CELLS_PX + BARS_PX : 2 * BARS_PX);

// Returns how far a row's lower edge is from the top. It takes `grid.rows` too, which gives 0.
function edgeOfRow(grid, row) {
  if (row === 0) return heightOf(grid);
  return grid.rows > 1 ? CELLS_PX * (grid.rows - row) / (grid.rows - 1) : 0;
}

export function rowAtHeight(grid, y) {
  if (grid.rows === 1 || y >= CELLS_PX) return 0;
  return grid.rows - 1 - Math.floor(Math.max(y, 0) / CELLS_PX * (grid.rows - 1));
}

// `cells` has the columns from `left` up to `right`, and the rows from `bottom` up to `top`.
export function placeOver(box, grid, cells) {
  box.hidden = !cells;
  if (!cells) return;
  const [left, right] = [cells.left, cells.right].map((column) => Math.min(Math.max(column / grid.columns, 0), 1));
  const [top, bottom] = [cells.top, cells.bottom].map((row) => edgeOfRow(grid, row));
  box.hidden = right <= left;
  box.style.cssText = `left:${100 * left}%;width:${100 * (right - left)}%;top:${top}px;height:${bottom - top}px`;
}

// `share` goes from 0 to 1, and `stops` has colours such as "#f3b865".
function blend(stops, share) {
  const place = share * (stops.length - 1);
  const first = Math.min(Math.floor(place), stops.length - 2);
  const channel = (at) => {
    const [low, high] = [first, first + 1].map((stop) => parseInt(stops[stop].slice(at, at + 2), 16));
    return Math.round(low + (high - low) * (place - first));
  };
  return `rgb(${[1, 3, 5].map(channel)})`;
}

function mostIn(grid, firstRow, endRow) {
  let most = 1;
  for (let column = 0; column < grid.columns; column++) {
    for (let row = firstRow; row < endRow; row++) most = Math.max(most, grid.countAt(column, row));
  }
  return most;
}

// The scale is logarithmic, so that one slow call shows beside a million quick ones.
function drawCells(grid, width) {
  const canvas = byId('heat-cells');
  const scaled = (pixels) => Math.round(pixels * devicePixelRatio);
  [canvas.width, canvas.height] = [scaled(width), scaled(heightOf(grid))];
  const context = canvas.getContext('2d');
  const stops = styleValue('--heat').split(/,\s*/);
  const barColour = styleValue(grid.rows > 1 ? '--volume' : '--bar');
  const [mostInBar, mostInCell] = [mostIn(grid, 0, 1), mostIn(grid, 1, grid.rows)];
  const barRoom = scaled(edgeOfRow(grid, 0) - edgeOfRow(grid, 1) - 6);
  for (let column = 0; column < grid.columns; column++) {
    const [left, right] = [column, column + 1].map((edge) => scaled(edge * width / grid.columns));
    const bar = Math.ceil(barRoom * grid.countAt(column, 0) / mostInBar);
    context.fillStyle = barColour;
    context.fillRect(left, canvas.height - bar, right - left - 1, bar);
    for (let row = 1; row < grid.rows; row++) {
      const number = grid.countAt(column, row);
      if (number === 0) continue;
      const [top, bottom] = [row + 1, row].map((edge) => scaled(edgeOfRow(grid, edge)));
      context.fillStyle = blend(stops, Math.log(number) / Math.log(Math.max(mostInCell, 2)));
      context.fillRect(left, top, right - left, bottom - top);
    }
  }
  const key = grid.rows > 1 ? ['1', element('i', ''), counted(mostInCell, callNoun)] : [];
  byId('heat-key').replaceChildren(...key);
}

function axisLabel(text, side, position) {
  const label = element('span', '', text);
  label.style[side] = position;
  return label;
}

// The rows' edges are powers of two and their parts, so round durations lie within the rows.
function drawDurationAxis(grid) {
  const labels = [axisLabel(`${callNoun}s`, 'top', `${heightOf(grid) - 10}px`)];
  const isWide = grid.durationOf(grid.rows) > 300 * grid.durationOf(1);
  let lastTop = Infinity;
  for (let row = 1; row < grid.rows; row++) {
    const [low, high] = [row, row + 1].map(grid.durationOf);
    let mark = isWide ? 10 ** Math.ceil(Math.log10(low)) : roundStep(low);
    if (grid.durationOf(grid.rows) < 5 * grid.durationOf(1)) mark = low;
    const top = edgeOfRow(grid, row + (mark - low) / (high - low));
    if (mark >= high || lastTop - top < 18) continue;
    labels.push(axisLabel(duration(mark).replace(/\.0+(?=\s)/, ''), 'top', `${top}px`));
    lastTop = top;
  }
  byId('duration-axis').replaceChildren(...labels);
}

function drawTimeAxis(grid, width, isTimeOfDay) {
  // With the time of day, the marks stand at round times of the day.
  const labelPx = isTimeOfDay ? 135 : 90;
  const [start, end] = [grid.timeOf(0), grid.timeOf(grid.columns)];
  const step = roundStep((end - start) * labelPx / Math.max(width, labelPx));
  const shift = isTimeOfDay ? data.start_in_day : 0;
  const times = [];
  for (let mark = Math.ceil((start + shift) / step); times.length < width / labelPx; mark++) {
    const share = grid.columnOf(mark * step - shift) / grid.columns;
    if (times.length > 0 && (1 - share) * width < 0.7 * labelPx) break;
    times.push(axisLabel(momentText(mark * step - shift, step, isTimeOfDay), 'left', `${100 * share}%`));
  }
  byId('time-axis').replaceChildren(...times);
}

// The arguments are all that the picture depends on.
const drawMap = remembered((settings, width, isTimeOfDay) => {
  const grid = countInGrid(...settings);
  byId('heat').style.height = `${heightOf(grid)}px`;
  drawCells(grid, width);
  drawDurationAxis(grid);
  drawTimeAxis(grid, width, isTimeOfDay);
});

export function timeRangeText(from, to, step) {
  return [from, to].map((ns) => momentText(ns, step, state.clock === 'day')).join(' to ');
}

function cellsOfSelection(grid, { from, to, min, max }) {
  const limitsDuration = min > 0 || max < Infinity;
  if (from === -Infinity && to === Infinity && !limitsDuration) return null;
  const firstRowFrom = (ns) => {
    let row = 1;
    while (row < grid.rows && grid.durationOf(row) < ns) row++;
    return row;
  };
  const [left, right] = [from, to].map(grid.columnOf);
  return { left, right, bottom: limitsDuration ? firstRowFrom(min) : 0, top: firstRowFrom(max) };
}

// Returns the options with which `pmuclient replay` selects the same calls.
function replayOptions({ from, to, min, max, only }) {
  const time = (ns) => (ns < 0 ? `@${BigInt(data.timeline.start_on_clock) + BigInt(ns)}ns`
    : `${(ns / 1e9).toFixed(9).replace(/\.?0+$/, '')}s`);
  const conditions = [];
  if (min > 0) conditions.push(`duration >= ${min}ns`);
  if (max < Infinity) conditions.push(`duration < ${max}ns`);
  if (only !== null) conditions.push(`function == ${JSON.stringify(data.runs[0].functions[only].function)}`);
  const options = [];
  if (from > -Infinity) options.push(`--from ${time(from)}`);
  if (to < Infinity) options.push(`--to ${time(to)}`);
  if (conditions.length > 0) options.push(`--if '${conditions.join(' && ').replaceAll("'", "'\\''")}'`);
  return options.join(' ');
}

function describeSelection(grid, selection) {
  if (!selection) return ['Drag over the map to see only those calls below.'];
  const { from, to, min, max } = selection;
  const callsIn = (run) => run.functions.reduce((sum, own) => sum + own.values[0], 0);
  const parts = [];
  if (from > -Infinity || to < Infinity) {
    parts.push(`from ${timeRangeText(Math.max(from, calls.start), Math.min(to, calls.end), grid.step)}`);
  }
  if (max < Infinity) parts.push(`taking ${duration(min)} to ${duration(max)}`);
  else if (min > 0) parts.push(`taking ${duration(min)} or more`);
  const share = `${count(callsIn(currentRuns()[0]))} of ${counted(callsIn(data.runs[0]), callNoun)}`;
  const options = data.timeline.is_by_end ? '' : element('code', '', replayOptions(selection));
  return [element('b', '', share), ` ${parts.join(', ')}`, options];
}

export function showHeatMap() {
  if (!calls) return;
  const selection = currentSelection();
  drawMap(gridSettings(), byId('heat').clientWidth, state.clock === 'day', styleValue('--heat'), devicePixelRatio);
  const grid = currentGrid();
  placeOver(byId('heat-selection'), grid, selection && cellsOfSelection(grid, selection));
  byId('selection').replaceChildren(...describeSelection(grid, selection));
  byId('only').value = selection?.only ?? '';
  showChoice('clocks', state.clock === 'day' ? 'day' : 'start');
  byId('clear').disabled = !selection;
  byId('narrow').disabled = state.from === '' || (state.from === state.start && state.to === state.end);
  byId('widen').disabled = state.start === '' && state.end === '';
}
