// Draws the flame graph. A frame that has room for its name is an element, and so is the one with
// the keyboard's focus. The others can be a hundred thousand, and go on a canvas.
import { data, isDiff } from './data.js';
import { byId, colourKey, element, styleValue } from './dom.js';
import { currentRuns, currentWeight, widthValues } from './figures.js';
import { currentSearch } from './search.js';
import { frameAt, rootFrame } from './stacks.js';
import { state } from './state.js';
import { amount } from './text.js';

const MIN_FRAME_PX = 0.8;
const MIN_LABEL_PX = 24;
const HUES = [26, 46, 196, 8, 96, 166, 336];
const MATCH_COLOUR = '#d77bf0';

const hues = new Map();
const colours = [];
// What is drawn: the frame that fills the width, and for each depth its boxes.
export const drawn = { zoom: null, boxes: [], rowPx: 18, widthOf: () => 0, elements: new Map(), cursor: null };

function hash(text) {
  let value = 7;
  for (let i = 0; i < text.length; i++) value = (Math.imul(value, 31) + text.charCodeAt(i)) >>> 0;
  return value;
}

function colourOfName({ text, module }) {
  if (!module) return 'hsl(215 14% 82%)';
  if (!hues.has(module)) hues.set(module, HUES[hues.size % HUES.length]);
  const shade = hash(text);
  return `hsl(${hues.get(module) + shade % 9} 82% ${66 + (shade >>> 8) % 11}%)`;
}

function colourOfChange(frame) {
  const [before, after] = currentRuns().map((run) => frame.valueIn(run.nodeValues(currentWeight())));
  const change = (after - before) / (Math.max(before, after) || 1);
  const strength = Math.sqrt(Math.abs(change));
  return `hsl(${change > 0 ? 6 : 214} ${85 * strength}% ${88 - 20 * strength}%)`;
}

function colourOf(frame, matches) {
  if (matches?.[frame.name]) return MATCH_COLOUR;
  return isDiff ? colourOfChange(frame) : colours[frame.name] ??= colourOfName(frame);
}

// Returns the boxes of each depth. Their sides are fractions of the graph's width.
function layOut(zoom, pixels) {
  const whole = drawn.widthOf(zoom);
  const boxes = zoom.path.slice(0, -1).map((frame) => [{ frame, left: 0, width: 1 }]);
  const towardsCursor = drawn.cursor.path;
  let row = whole > 0 ? [{ frame: zoom, left: 0, width: 1 }] : [];
  while (row.length > 0) {
    boxes.push(row);
    const below = [];
    for (const box of row) {
      let left = box.left;
      for (const frame of box.frame.children) {
        const width = drawn.widthOf(frame) / whole;
        const isVisible = width * pixels >= MIN_FRAME_PX || frame === towardsCursor[frame.depth];
        if (isVisible) below.push({ frame, left, width });
        left += width;
      }
    }
    row = below;
  }
  return boxes;
}

function frameElement({ frame, left, width }, pixels, matches) {
  const made = element('div', 'frame', width * pixels < MIN_LABEL_PX ? '' : frame.text);
  made.classList.toggle('above', frame.depth < drawn.zoom.depth);
  made.classList.toggle('match', Boolean(matches?.[frame.name]));
  made.style.cssText = `left:min(${100 * left}%,100% - 3px);width:${100 * width}%;`
    + `top:${frame.depth * drawn.rowPx}px;background:${colourOf(frame, matches)}`;
  made.tabIndex = frame === drawn.cursor ? 0 : -1;
  made.setAttribute('role', 'treeitem');
  made.setAttribute('aria-level', frame.depth + 1);
  made.setAttribute('aria-label', `${frame.text}, ${amount(currentWeight(), drawn.widthOf(frame))}`);
  return made;
}

function drawBoxes(pixels) {
  const { matches } = currentSearch();
  // The canvas has one pixel for each row, and the style stretches it.
  const canvas = byId('slivers');
  canvas.width = Math.round(pixels * devicePixelRatio);
  canvas.height = Math.max(drawn.boxes.length, 1);
  const context = canvas.getContext('2d');
  drawn.elements = new Map();
  for (const box of drawn.boxes.flat()) {
    if (box.width * pixels >= MIN_LABEL_PX || box.frame === drawn.cursor) {
      drawn.elements.set(box.frame, frameElement(box, pixels, matches));
      continue;
    }
    const width = box.width * canvas.width;
    context.fillStyle = colourOf(box.frame, matches);
    context.fillRect(box.left * canvas.width, box.frame.depth, width > 3 ? width - 1 : width, 1);
  }
  byId('graph').replaceChildren(...drawn.elements.values());
  byId('graph').style.height = `${drawn.boxes.length * drawn.rowPx}px`;
}

function showHint(hasWidth) {
  const keys = isDiff ? [['grew', 6], ['shrank', 214]] : [...hues].slice(0, HUES.length);
  const weight = data.weights[currentWeight()].name;
  const isStandIn = weight !== state.weight && data.weights.some(({ name }) => name === state.weight);
  const width = isStandIn ? `${weight}, since ${state.weight} is known only for the whole trace` : weight;
  byId('hint').replaceChildren(...keys.map(([label, hue]) => colourKey(label, `hsl(${hue} 82% 70%)`)), hasWidth
    ? `Width is ${width}. Click a frame to zoom, or move with the arrows and press Enter. Esc goes back.`
    : `There is nothing to draw: ${weight} is 0 here.`);
}

export function drawGraph() {
  const graph = byId('graph');
  const hadFocus = graph.contains(document.activeElement);
  const values = widthValues();
  drawn.widthOf = (frame) => frame.valueIn(values[0]) + (values[1] ? frame.valueIn(values[1]) : 0);
  drawn.rowPx = parseFloat(styleValue('--row'));
  drawn.zoom = frameAt(rootFrame(state.direction === 'probes'), state.zoom);

  // The cursor must lie above the zoomed frame or within it.
  const { cursor, zoom } = drawn;
  const isRelated = cursor && (cursor.path[zoom.depth] === zoom || zoom.path[cursor.depth] === cursor);
  if (!isRelated) drawn.cursor = zoom;
  while (drawn.cursor.parent && drawn.widthOf(drawn.cursor) === 0) drawn.cursor = drawn.cursor.parent;

  const pixels = graph.clientWidth || 1200;
  drawn.boxes = layOut(zoom, pixels);
  drawBoxes(pixels);
  if (hadFocus) drawn.elements.get(drawn.cursor)?.focus({ preventScroll: true });
  byId('reset').disabled = zoom.depth === 0;
  showHint(drawn.widthOf(zoom) > 0);
}
