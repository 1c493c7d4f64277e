// The tree of stacks, from the callers down or from the probed functions up.
//
// The data has the first as arrays, in which a node comes after its parent. The graph walks Frame
// objects instead, which are made only where it goes, since a tree can have millions of nodes.
import { data, unpack } from './data.js';

export const nodeNames = unpack(data.node_names, Int32Array);
export const nodeParents = unpack(data.parent_steps, Int32Array).map((step, node) => node - step);
const firstChildren = new Int32Array(nodeParents.length);
const nextSiblings = new Int32Array(nodeParents.length);
for (let node = nodeParents.length - 1; node > 0; node--) {
  nextSiblings[node] = firstChildren[nodeParents[node]];
  firstChildren[nodeParents[node]] = node;
}

// For each run, the node at which each of its rows ends.
export const rowNodes = data.runs.map((run) => unpack(run.row_nodes, Int32Array));

// Returns each node's own value, and its total with all below it.
export function weighNodes(run, rowValues) {
  const self = new Float64Array(nodeParents.length);
  const nodes = rowNodes[run];
  for (let row = 0; row < nodes.length; row++) self[nodes[row]] += rowValues[row];
  const total = self.slice();
  for (let node = total.length - 1; node > 0; node--) total[nodeParents[node]] += total[node];
  return { self, total };
}

// Returns a 1 for each node that has no node of its own name above it.
export function outermostNodes() {
  const outermost = new Uint8Array(nodeParents.length);
  const onPath = new Int32Array(data.names.length);
  let node = firstChildren[0];
  while (node !== 0) {
    outermost[node] = onPath[nodeNames[node]]++ === 0;
    let next = firstChildren[node];
    for (; next === 0 && node !== 0; node = nodeParents[node]) {
      onPath[nodeNames[node]]--;
      next = nextSiblings[node];
    }
    node = next;
  }
  return outermost;
}

class Frame {
  constructor(parent, name) {
    this.parent = parent;
    this.name = name;
    this.depth = parent ? parent.depth + 1 : 0;
    this.knownChildren = null;
  }

  get text() { return data.names[this.name][0]; }
  get module() { return data.names[this.name][1]; }
  get children() { return this.knownChildren ??= this.makeChildren().sort((a, b) => (a.text < b.text ? -1 : 1)); }

  // The frames from the root to this one.
  get path() {
    const frames = [];
    for (let frame = this; frame; frame = frame.parent) frames.push(frame);
    return frames.reverse();
  }
}

class FrameFromCallers extends Frame {
  constructor(parent, node) {
    super(parent, nodeNames[node]);
    this.node = node;
  }

  valueIn(values) { return values.total[this.node]; }

  makeChildren() {
    const children = [];
    for (let node = firstChildren[this.node]; node !== 0; node = nextSiblings[node]) {
      children.push(new FrameFromCallers(this, node));
    }
    return children;
  }
}

// It stands for all the stacks that end in the same way. `ends` has the last node of each, and
// `nexts` the node that comes next on its way to the root.
class FrameFromProbes extends Frame {
  ends = [];
  nexts = [];

  valueIn(values) {
    let sum = 0;
    for (const end of this.ends) sum += values.self[end];
    return sum;
  }

  makeChildren() {
    const children = new Map();
    this.nexts.forEach((node, index) => {
      if (node === 0) return;
      const name = nodeNames[node];
      if (!children.has(name)) children.set(name, new FrameFromProbes(this, name));
      children.get(name).ends.push(this.ends[index]);
      children.get(name).nexts.push(nodeParents[node]);
    });
    return [...children.values()];
  }
}

const rootFromCallers = new FrameFromCallers(null, 0);
let rootFromProbes = null;

export function rootFrame(isFromProbes) {
  if (!isFromProbes) return rootFromCallers;
  if (!rootFromProbes) {
    rootFromProbes = new FrameFromProbes(null, 0);
    rootFromProbes.ends = [...new Set(rowNodes.flatMap((nodes) => [...nodes]))];
    rootFromProbes.nexts = rootFromProbes.ends;
  }
  return rootFromProbes;
}

// A frame's address is the numbers of the names that lead to it.
export const addressOf = (frame) => frame.path.slice(1).map(({ name }) => name).join('.');

export function frameAt(root, address) {
  let frame = root;
  for (const name of address.split('.')) {
    const child = frame.children.find((own) => String(own.name) === name);
    if (!child) break;
    frame = child;
  }
  return frame;
}
