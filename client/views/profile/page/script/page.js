// Starts the page, and draws its parts again whenever the state changes.
import { calls } from './calls.js';
import { data, isDiff } from './data.js';
import { byId, element, remembered } from './dom.js';
import { currentSelection, currentWeight, isWeightKnown } from './figures.js';
import { drawGraph } from './graph.js';
import { showDetails, startGraph } from './graph_input.js';
import { startHeatMap } from './heat_input.js';
import { showHeatMap } from './heat_map.js';
import { showLatencies } from './latency.js';
import { showSearch, startSearch } from './search.js';
import { prepareSelections } from './selection.js';
import { showSlowest } from './slow_calls.js';
import { followAddress, offer, showChoice, state } from './state.js';
import { showTable, startTable } from './table.js';

const MAX_FACT_LENGTH = 120;

const shortened = (fact) => (fact.length > MAX_FACT_LENGTH ? `${fact.slice(0, MAX_FACT_LENGTH)}…` : fact);

function showRuns() {
  document.title = `${data.title} - pmud`;
  byId('title').textContent = data.title;
  data.runs.forEach((run, index) => {
    const facts = run.facts.map(shortened);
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

function offerChoices() {
  offer('weights', 'weight', data.weights.map(({ name }) => [name, name]));
  if (isDiff) offer('widths', 'width', ['before', 'after', 'both'].map((width) => [width, width]));
  offer('directions', 'direction', [['callers', 'callers first'], ['probes', 'probes first']], { zoom: '' });
  offer('tables', 'table', [['probed', 'probed'], ['all', 'all on the stacks']], { sort: '' });
}

function showChoices() {
  showChoice('weights', data.weights[currentWeight()].name);
  [...byId('weights').children].forEach((choice, weight) => { choice.disabled = !isWeightKnown(weight); });
  showChoice('widths', ['before', 'after'].includes(state.width) ? state.width : 'both');
  showChoice('directions', state.direction === 'probes' ? 'probes' : 'callers');
}

// These keep what the user has opened in them, for as long as their arguments stay the same.
const showLatenciesFor = remembered(showLatencies);
const showSlowestFor = remembered(showSlowest);
const showTableFor = remembered(showTable);

function showAll() {
  const selection = currentSelection();
  showChoices();
  showHeatMap();
  drawGraph();
  showDetails();
  showSearch();
  showTableFor(selection, currentWeight(), state.table, state.sort, state.search);
  showLatenciesFor(selection);
  showSlowestFor(selection, state.clock);
}

showRuns();
offerChoices();
startHeatMap();
startGraph();
startSearch();
startTable();
followAddress(showAll);
window.addEventListener('resize', showAll);
matchMedia('(prefers-color-scheme: dark)').addEventListener('change', showAll);
if (calls) requestAnimationFrame(() => setTimeout(prepareSelections));
