// The search box, which takes text or a /regex/.
import { data } from './data.js';
import { byId, remembered } from './dom.js';
import { widthValues } from './figures.js';
import { nodeNames, nodeParents } from './stacks.js';
import { change, state } from './state.js';
import { percent } from './text.js';

function testOf(query) {
  const pattern = /^\/(.+)\/(i?)$/.exec(query);
  if (!pattern) return (name) => name.toLowerCase().includes(query.toLowerCase());
  const expression = new RegExp(pattern[1], pattern[2]);
  return (name) => expression.test(name);
}

const parseSearch = remembered((query) => {
  if (!query) return {};
  try {
    const test = testOf(query);
    return { test, matches: Uint8Array.from(data.names, ([name], index) => index > 0 && test(name)) };
  } catch (error) {
    return { error: error.message.split(': ').at(-1).toLowerCase() };
  }
});

// It has `test` and `matches`, by the names' numbers, or `error`, or nothing if the box is empty.
export const currentSearch = () => parseSearch(state.search);

export function searchForExactly(name) {
  const query = `/^${name.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&')}$/`;
  change({ search: state.search === query ? '' : query });
}

// A stack counts once, however many of its frames match.
function matchedShare(matches) {
  const covered = new Uint8Array(nodeParents.length);
  for (let node = 1; node < covered.length; node++) {
    covered[node] = covered[nodeParents[node]] | matches[nodeNames[node]];
  }
  let [matched, whole] = [0, 0];
  for (const { self, total } of widthValues()) {
    for (let node = 1; node < covered.length; node++) matched += covered[node] * self[node];
    whole += total[0];
  }
  return percent(matched, whole);
}

export function showSearch() {
  const { matches, error } = currentSearch();
  if (byId('search').value !== state.search) byId('search').value = state.search;
  byId('search').setAttribute('aria-invalid', Boolean(error));
  byId('matched').classList.toggle('warning', Boolean(error));
  byId('matched').textContent = matches ? `${matchedShare(matches)} matches` : '';
  if (error) byId('matched').textContent = `The pattern is invalid: ${error}`;
}

export function startSearch() {
  const box = byId('search');
  box.addEventListener('input', () => change({ search: box.value }, { goesOn: state.search !== '' }));
  document.addEventListener('keydown', (event) => {
    if (event.key !== '/' || event.target === box) return;
    event.preventDefault();
    box.focus();
  });
}
