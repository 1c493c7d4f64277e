// Draws the data that flame_graph.cc writes. Text from a target only ever becomes a text node.
// There is one run, or for a diff two: the earlier and the later.
'use strict';

const ROW_PX = 18;
const MIN_FRAME_PX = 0.6;
const MIN_LABEL_PX = 24;
const MAX_HISTOGRAMS = 24;

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId('data').textContent);
const isDiff = data.runs.length === 2;
const state = { weight: data.weight, width: 2, tree: null, zoom: 0, matches: null };

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

const count = (number) => number.toLocaleString('en-US');
const percent = (part, whole) => `${(100 * part / (whole || 1)).toFixed(1)}%`;

function duration(ns) {
  const step = Math.min(3, Math.floor(Math.log10(Math.max(1, ns * 1.0005)) / 3));
  const value = ns / 1000 ** step;
  return `${step && value < 1000 ? value.toPrecision(3) : Math.round(value)}\xa0${['ns', 'µs', 'ms', 's'][step]}`;
}

const amount = (weight, value) => (data.weights[weight].is_time ? duration(value) : count(value));

// A node comes after its parent. `self` and `total` are by run, weight and node.
function makeTree(parents, names, self) {
  const children = parents.map(() => []);
  for (let node = 1; node < parents.length; node++) children[parents[node]].push(node);
  const text = (node) => data.names[names[node]][0];
  for (const list of children) list.sort((a, b) => (text(a) < text(b) ? -1 : 1));
  const total = self.map((run) => run.map((values) => {
    const sums = Float64Array.from(values);
    for (let node = sums.length - 1; node > 0; node--) sums[parents[node]] += sums[node];
    return sums;
  }));
  return { parents, names, self, children, total };
}

// The same stacks, beginning at the probed function.
function invert(tree) {
  const parents = [0];
  const names = [0];
  const known = new Map();
  const ends = [];
  tree.parents.forEach((_, leaf) => {
    if (!tree.self.some((run) => run.some((values) => values[leaf]))) return;
    let at = 0;
    for (let node = leaf; node !== 0; node = tree.parents[node]) {
      const key = at * data.names.length + tree.names[node];
      if (!known.has(key)) {
        known.set(key, parents.push(at) - 1);
        names.push(tree.names[node]);
      }
      at = known.get(key);
    }
    ends.push([leaf, at]);
  });
  return makeTree(parents, names, tree.self.map((run) => run.map((values) => {
    const moved = new Float64Array(parents.length);
    for (const [leaf, end] of ends) moved[end] += values[leaf];
    return moved;
  })));
}

// A diff's widths are the earlier run's, the later's, or both together, so that nothing is hidden.
function widthOf(node) {
  const of = (run) => state.tree.total[run][state.weight][node];
  if (!isDiff) return of(0);
  return state.width === 2 ? of(0) + of(1) : of(state.width);
}

function hash(text) {
  let value = 7;
  for (let i = 0; i < text.length; i++) value = (Math.imul(value, 31) + text.charCodeAt(i)) >>> 0;
  return value;
}

const HUES = [26, 46, 196, 8, 96, 166, 336];
const hues = new Map();

function colourOf(node) {
  if (isDiff) {
    const [before, after] = state.tree.total.map((run) => run[state.weight][node]);
    const change = (after - before) / (Math.max(before, after) || 1);
    const strength = Math.sqrt(Math.abs(change));
    return `hsl(${change > 0 ? 6 : 214} ${85 * strength}% ${88 - 20 * strength}%)`;
  }
  const [name, module] = data.names[state.tree.names[node]];
  if (!module) return 'hsl(215 14% 82%)';
  if (!hues.has(module)) hues.set(module, HUES[hues.size % HUES.length]);
  const shade = hash(name);
  return `hsl(${hues.get(module) + shade % 9} 82% ${66 + (shade >>> 8) % 11}%)`;
}

function legend() {
  const entries = isDiff ? [['grew', 6], ['shrank', 214]] : [...hues].slice(0, HUES.length);
  return entries.map(([label, hue]) => {
    const entry = element('span', 'key', label);
    entry.style.borderColor = `hsl(${hue} 82% 70%)`;
    return entry;
  });
}

function draw() {
  const { tree, zoom } = state;
  const graph = byId('graph');
  const pixels = graph.clientWidth || 1200;
  const frames = document.createDocumentFragment();
  let rows = 0;
  const add = (node, left, width, depth, kind) => {
    const name = tree.names[node];
    const frame = element('div', `frame ${kind}`, width * pixels < MIN_LABEL_PX ? '' : data.names[name][0]);
    frame.classList.toggle('match', Boolean(state.matches?.[name]));
    frame.dataset.node = node;
    frame.style.cssText = `left:${100 * left}%;width:${100 * width}%;top:${depth * ROW_PX}px;background:${colourOf(node)}`;
    frames.append(frame);
    rows = Math.max(rows, depth + 1);
  };

  const above = [];
  for (let node = zoom; node !== 0; node = tree.parents[node]) above.push(tree.parents[node]);
  above.reverse().forEach((node, depth) => add(node, 0, 1, depth, 'above'));
  const whole = widthOf(zoom);
  const waiting = whole > 0 ? [[zoom, 0, above.length]] : [];
  while (waiting.length > 0) {
    let [node, left, depth] = waiting.pop();
    add(node, left, widthOf(node) / whole, depth, '');
    for (const child of tree.children[node]) {
      const width = widthOf(child) / whole;
      if (width * pixels >= MIN_FRAME_PX) waiting.push([child, left, depth + 1]);
      left += width;
    }
  }
  graph.replaceChildren(frames);
  graph.style.height = `${rows * ROW_PX}px`;
  byId('reset').disabled = zoom === 0;
  const weight = data.weights[state.weight].name;
  byId('hint').replaceChildren(...legend(), whole > 0
    ? `Width is ${weight}. Click a frame to zoom, and press Esc to go back.`
    : `There is nothing to draw: ${weight} is 0 here.`);
  showMatched();
}

// A stack counts once, however many of its frames match.
function showMatched() {
  const { tree, matches } = state;
  const covered = new Uint8Array(matches ? tree.parents.length : 0);
  let sum = 0;
  for (let node = 1; node < covered.length; node++) {
    covered[node] = covered[tree.parents[node]] || matches[tree.names[node]];
    if (covered[node] && !covered[tree.parents[node]]) sum += widthOf(node);
  }
  byId('matched').textContent = matches ? `${percent(sum, widthOf(0))} matches` : '';
}

function search() {
  const query = byId('search').value;
  let test = (name) => name.toLowerCase().includes(query.toLowerCase());
  try {
    const pattern = /^\/(.+)\/$/.test(query) && new RegExp(query.slice(1, -1));
    if (pattern) test = (name) => pattern.test(name);
  } catch {
    // It is still being typed, and counts as text until then.
  }
  state.matches = query ? data.names.map(([name], index) => index > 0 && test(name)) : null;
  draw();
}

function tipCells(node, weight) {
  const [first, second] = state.tree.total.map((run) => run[weight]);
  if (!isDiff) return [amount(weight, first[node]), percent(first[node], first[0])];
  const change = second[node] - first[node];
  const share = first[node] ? (change < 0 ? '' : '+') + percent(change, first[node]) : 'new';
  return [amount(weight, first[node]), '→', amount(weight, second[node]), change ? share : 'same'];
}

function showTip(event) {
  const tip = byId('tip');
  tip.hidden = event.target.dataset.node === undefined;
  if (tip.hidden) return;
  const node = Number(event.target.dataset.node);
  const [name, module] = data.names[state.tree.names[node]];
  const rows = data.weights.map((weight, index) =>
    element('tr', '', ...[weight.name, ...tipCells(node, index)].map((cell) => element('td', '', cell))));
  tip.replaceChildren(element('h3', '', name), element('div', 'faint', module), element('table', '', ...rows));
  const room = document.documentElement;
  const fitsBelow = event.clientY + 18 + tip.offsetHeight < room.clientHeight;
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 12, room.clientWidth - tip.offsetWidth - 8))}px`;
  tip.style.top = `${fitsBelow ? event.clientY + 18 : event.clientY - tip.offsetHeight - 8}px`;
}

function zoomTo(node) {
  state.zoom = node;
  draw();
}

function offer(id, labels, chosen, choose) {
  const buttons = labels.map((label) => element('button', '', label));
  const press = (index) => buttons.forEach((button, own) => button.setAttribute('aria-pressed', own === index));
  buttons.forEach((button, index) => button.addEventListener('click', () => {
    press(index);
    choose(index);
    draw();
  }));
  press(chosen);
  byId(id).replaceChildren(...buttons);
  byId(id).hidden = false;
}

function showRuns() {
  document.title = `${data.title} - pmud`;
  byId('title').textContent = data.title;
  data.runs.forEach((run, index) => {
    const facts = run.facts.map((fact) => (fact.length > 120 ? `${fact.slice(0, 120)}…` : fact));
    byId('runs').append(element('p', '',
      element('b', '', isDiff ? ['Before: ', 'After: '][index] : ''),
      element('span', 'faint', `${facts.join(' · ')} · `),
      element('span', run.is_whole ? '' : 'warning', run.summary)));
  });
  const notices = [...new Set(data.runs.flatMap((run) => run.notices))];
  if (notices.length === 0) return;
  const lines = notices.map((notice) => element('p', 'faint', `Note: ${notice}`));
  byId('runs').append(lines.length === 1 ? lines[0]
    : element('details', '', element('summary', 'faint', `${lines.length} notes`), ...lines));
}

// `sides` has the function's latencies in each run, or undefined.
function histogram(sides) {
  const present = sides.filter(Boolean);
  const starts = present.flatMap((side) => side.bars.map(([from]) => from));
  const buckets = [];
  for (let from = Math.min(...starts); from <= Math.max(...starts); from = from * 2 || 1) buckets.push(from);
  const most = Math.max(...present.flatMap((side) => side.bars.map(([, calls]) => calls)));
  const bars = buckets.map((from) => {
    const counts = sides.map((side) => side?.bars.find(([start]) => start === from)?.[1] ?? 0);
    const bucket = element('div', 'bucket', ...counts.map((calls, run) => {
      const bar = element('div', isDiff && run === 0 ? 'before' : '');
      // Even one call leaves a mark.
      bar.style.height = calls ? `max(2px, ${100 * calls / most}%)` : '0';
      return bar;
    }));
    bucket.title = `${duration(from)} to ${duration(from * 2 || 1)}: ${counts.map(count).join(' → ')}`;
    return bucket;
  });
  const every = Math.ceil(buckets.length / 5);
  const hasRoom = (index) => index % every === 0 && index + every <= buckets.length;
  const lines = sides.map((side, run) => element('div', 'faint', isDiff ? ['before: ', 'after: '][run] : '', !side ? 'no calls'
    : `p50\xa0${duration(side.p50)} · p99\xa0${duration(side.p99)} · max\xa0${duration(side.max)}`));
  const last = present.at(-1);
  const title = element('h3', '', last.name);
  title.title = last.name;
  if (last.overhead > last.total / 2) {
    lines.push(element('div', 'warning', `${percent(last.overhead, last.total)} of this is the probes' own time`));
  }
  const totals = sides.map((side) => `${count(side?.count ?? 0)} calls in ${duration(side?.total ?? 0)}`);
  return element('div', 'card', title, element('div', '', totals.join(' → ')), ...lines,
    element('div', 'bars', ...bars),
    element('div', 'axis', ...buckets.map((from, index) => element('span', '', hasRoom(index) ? duration(from) : ''))));
}

function showLatencies() {
  const functions = new Map();
  data.runs.forEach((run, index) => {
    for (const latency of run.latencies) {
      // Two builds have two paths, so the function's own name pairs them unless it is taken.
      const key = functions.get(latency.function)?.[index] ? latency.name : latency.function;
      if (!functions.has(key)) functions.set(key, data.runs.map(() => undefined));
      functions.get(key)[index] = latency;
    }
  });
  const total = (sides) => sides.reduce((sum, side) => sum + (side?.total ?? 0), 0);
  const sorted = [...functions.values()].sort((a, b) => total(b) - total(a));
  const cards = byId('histograms');
  const more = element('button', '');
  const showMore = () => {
    cards.append(...sorted.splice(0, MAX_HISTOGRAMS).map(histogram), more);
    more.textContent = `${count(sorted.length)} more functions`;
    more.hidden = sorted.length === 0;
  };
  more.addEventListener('click', showMore);
  byId('latency').hidden = sorted.length === 0;
  showMore();
}

function showSlowest() {
  const calls = data.runs.at(-1).slowest;
  byId('slow').hidden = calls.length === 0;
  for (const call of calls) {
    const thread = [call.host, call.comm, `${call.pid}/${call.tid}`].filter(Boolean).join(' ');
    const text = call.name + (call.values ?? '');
    byId('slowest').append(element('details', '',
      element('summary', '', element('b', '', duration(call.duration)), element('span', 'code', text),
        element('span', 'faint', `${thread} · at ${duration(call.at)}`)),
      element('pre', 'code', [text, ...call.stack.slice(1).map((name) => `  from ${name}`)].join('\n'))));
  }
}

function start() {
  const trees = [makeTree(data.parents, data.node_names, data.runs.map((run) => run.self))];
  state.tree = trees[0];
  offer('weights', data.weights.map((weight) => weight.name), state.weight, (index) => { state.weight = index; });
  if (isDiff) offer('widths', ['before', 'after', 'both'], state.width, (index) => { state.width = index; });
  offer('directions', ['callers first', 'probes first'], 0, (index) => {
    state.tree = trees[index] ??= invert(trees[0]);
    state.zoom = 0;
  });
  const graph = byId('graph');
  graph.addEventListener('click', ({ target }) => target.dataset.node && zoomTo(Number(target.dataset.node)));
  graph.addEventListener('mousemove', showTip);
  graph.addEventListener('mouseleave', () => { byId('tip').hidden = true; });
  byId('reset').addEventListener('click', () => zoomTo(0));
  byId('search').addEventListener('input', search);
  window.addEventListener('resize', draw);
  document.addEventListener('keydown', (event) => {
    if (event.key === 'Escape') zoomTo(0);
    if (event.key !== '/' || event.target === byId('search')) return;
    event.preventDefault();
    byId('search').focus();
  });
  showRuns();
  showLatencies();
  showSlowest();
  draw();
}

start();
