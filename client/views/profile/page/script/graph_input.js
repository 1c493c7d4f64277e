// What the mouse, a finger and the keys do in the flame graph, and the details of a frame.
import { data, isDiff } from './data.js';
import { byId, element } from './dom.js';
import { currentRuns, isWeightKnown } from './figures.js';
import { drawGraph, drawn } from './graph.js';
import { addressOf } from './stacks.js';
import { change } from './state.js';
import { amount, changeText, percent } from './text.js';

function figuresOf(frame, weight) {
  const values = currentRuns().map((run) => run.nodeValues(weight));
  const [first, second] = values.map((own) => frame.valueIn(own));
  if (!isDiff) return [amount(weight, first), percent(first, values[0].total[0])];
  return [amount(weight, first), '→', amount(weight, second), changeText(first, second)];
}

function describeFrame(frame, panel) {
  const rows = [...data.weights.keys()].filter(isWeightKnown).map((weight) => {
    const cells = [data.weights[weight].name, ...figuresOf(frame, weight)];
    return element('tr', '', ...cells.map((cell) => element('td', '', cell)));
  });
  panel.replaceChildren(
    element('h3', '', frame.text), element('div', 'faint', frame.module), element('table', '', ...rows));
  panel.hidden = false;
}

// Once a frame has been tapped or focused, the details stay with the cursor.
export function showDetails({ opens = false } = {}) {
  byId('tip').hidden = true;
  if (opens || !byId('details').hidden) describeFrame(drawn.cursor, byId('details'));
}

function frameUnder(event) {
  const area = byId('graph').getBoundingClientRect();
  const x = (event.clientX - area.left) / area.width;
  const row = drawn.boxes[Math.floor((event.clientY - area.top) / drawn.rowPx)];
  // A screen reader clicks an element, and gives no position.
  const clicked = [...drawn.elements].find(([, own]) => own === event.target);
  return clicked?.[0] ?? row?.find(({ left, width }) => x >= left && x < left + width)?.frame;
}

function showTip(event) {
  const tip = byId('tip');
  const frame = event.pointerType === 'touch' ? undefined : frameUnder(event);
  byId('graph').style.cursor = frame ? 'pointer' : '';
  tip.hidden = !frame;
  if (!frame) return;
  describeFrame(frame, tip);
  const room = document.documentElement;
  const fitsBelow = event.clientY + 18 + tip.offsetHeight < room.clientHeight;
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 12, room.clientWidth - tip.offsetWidth - 8))}px`;
  tip.style.top = `${fitsBelow ? event.clientY + 18 : event.clientY - tip.offsetHeight - 8}px`;
}

function moveCursorTo(frame) {
  const [last, next] = [drawn.cursor, frame].map((own) => drawn.elements.get(own));
  drawn.cursor = frame;
  // A narrow frame is an element only while it has the cursor.
  if (last?.textContent && next) [last.tabIndex, next.tabIndex] = [-1, 0];
  else drawGraph();
  drawn.elements.get(frame)?.focus();
  showDetails({ opens: true });
}

// Frames that are too narrow to be drawn count too.
function childrenInView(frame) {
  if (frame.depth < drawn.zoom.depth) return [drawn.zoom.path[frame.depth + 1]];
  return frame.children.filter((child) => drawn.widthOf(child) > 0);
}

// Past the last of its siblings, the way leads on to the next frame that is drawn in its row.
function neighbourOf(frame, step) {
  const siblings = frame.parent ? childrenInView(frame.parent) : [frame];
  const row = drawn.boxes[frame.depth].map((box) => box.frame);
  return siblings[siblings.indexOf(frame) + step] ?? row[row.indexOf(frame) + step];
}

function widestOf(frames) {
  const widths = frames.map(drawn.widthOf);
  return frames[widths.indexOf(widths.reduce((a, b) => Math.max(a, b), 0))];
}

const zoomTo = (frame) => change({ zoom: addressOf(frame) });

function obeyGraphKey(event) {
  const { cursor, zoom } = drawn;
  const moves = {
    ArrowUp: () => cursor.parent,
    ArrowDown: () => widestOf(childrenInView(cursor)),
    ArrowLeft: () => neighbourOf(cursor, -1),
    ArrowRight: () => neighbourOf(cursor, 1),
    Home: () => zoom,
  };
  // Alt and an arrow is the browser's Back.
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  if (event.key in moves) moveCursorTo(moves[event.key]() ?? cursor);
  else if (event.key === 'Enter' || event.key === ' ') zoomTo(cursor);
  else if (event.key === 'Backspace') zoomTo(zoom.parent ?? zoom);
  else return;
  event.preventDefault();
}

export function startGraph() {
  const graph = byId('graph');
  graph.addEventListener('click', (event) => {
    const frame = frameUnder(event);
    if (!frame) return;
    drawn.cursor = frame;
    zoomTo(frame);
    drawn.elements.get(frame)?.focus();
    showDetails({ opens: true });
  });
  graph.addEventListener('focusin', (event) => {
    drawn.cursor = [...drawn.elements].find(([, own]) => own === event.target)?.[0] ?? drawn.cursor;
    showDetails({ opens: true });
  });
  graph.addEventListener('keydown', obeyGraphKey);
  graph.addEventListener('pointermove', showTip);
  graph.addEventListener('pointerleave', () => { byId('tip').hidden = true; });
  byId('reset').addEventListener('click', () => change({ zoom: '' }));
  document.addEventListener('keydown', (event) => {
    const hasOwnUse = event.target === byId('search') || event.target === byId('heat');
    if (event.key === 'Escape' && !hasOwnUse) change({ zoom: '' });
  });
}
