// What the user has chosen to see. It is kept in the address, after the "#", so that a reload or a
// shared link shows the same, and Back undoes a step. Every value is text, and any may be nonsense.
import { data } from './data.js';
import { button, byId } from './dom.js';

const DEFAULTS = {
  weight: data.weights[data.weight].name,
  width: 'both',
  direction: 'callers',
  zoom: '', // The names on the way from the root to a frame, by their numbers.
  search: '',
  // The selection. Times are in nanoseconds, and count from the start of the trace.
  from: '',
  to: '',
  min: '',
  max: '',
  only: '', // The number of a probed function.
  // The time that the heat map shows.
  start: '',
  end: '',
  clock: data.time_of_day ? 'day' : 'start',
  table: 'probed',
  sort: '', // A column's heading, after a "-" for the opposite of its usual order.
};

export const state = { ...DEFAULTS };
let showState = () => {};

function readAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  for (const key of Object.keys(DEFAULTS)) state[key] = given.get(key) ?? DEFAULTS[key];
}

// The weight is always there, because the browser would scroll to the top for a bare "#".
function address() {
  const chosen = Object.entries(state).filter(([key, value]) => key === 'weight' || value !== DEFAULTS[key]);
  return `#${new URLSearchParams(chosen)}`;
}

// A change that only goes on from the last, as typing does, gets no entry of its own in the history.
export function change(changes, { goesOn = false } = {}) {
  const before = address();
  for (const [key, value] of Object.entries(changes)) state[key] = String(value);
  if (address() === before) return;
  if (goesOn) location.replace(address());
  else location.hash = address();
  showState();
}

export function followAddress(show) {
  showState = show;
  window.addEventListener('hashchange', () => {
    if (location.hash === address()) return;
    readAddress();
    show();
  });
  readAddress();
  show();
}

export function numberIn(key, otherwise) {
  const number = state[key] === '' ? NaN : Number(state[key]);
  return Number.isSafeInteger(number) ? number : otherwise;
}

// Makes a row of buttons that set one key. `choices` has a value and a label for each.
export function offer(id, key, choices, alsoChanges = {}) {
  byId(id).replaceChildren(...choices.map(([value, label]) => {
    const choice = button(label, () => change({ ...alsoChanges, [key]: value }));
    choice.value = value;
    return choice;
  }));
  byId(id).hidden = false;
}

export function showChoice(id, value) {
  for (const choice of byId(id).children) choice.setAttribute('aria-pressed', choice.value === value);
}
