// A card for each probed function, with the histogram of its durations.
import { isDiff, timeWeight } from './data.js';
import { button, byId, element } from './dom.js';
import { pairedFunctions } from './figures.js';
import { count, counted, duration, percent } from './text.js';

const CARDS_AT_ONCE = 6;

const totalTimeOf = (side) => side?.values[timeWeight] ?? 0;

// `latencies` has the function's in each run, or nothing where no call returned.
function histogram(latencies) {
  const allBars = latencies.flatMap((latency) => latency?.bars ?? []);
  const starts = allBars.map(([from]) => from);
  const buckets = [];
  for (let from = Math.min(...starts); from <= Math.max(...starts); from = from * 2 || 1) buckets.push(from);
  const most = Math.max(...allBars.map(([, number]) => number));
  const bars = buckets.map((from) => {
    const counts = latencies.map((latency) => latency?.bars.find(([start]) => start === from)?.[1] ?? 0);
    const bucket = element('div', 'bucket', ...counts.map((number, run) => {
      const bar = element('div', isDiff && run === 0 ? 'before' : '');
      // Even one call leaves a mark.
      bar.style.height = number ? `max(2px, ${100 * number / most}%)` : '0';
      return bar;
    }));
    bucket.title = `${duration(from)} to ${duration(from * 2 || 1)}: ${counts.map(count).join(' → ')}`;
    return bucket;
  });
  const every = Math.ceil(buckets.length / 4);
  const hasRoom = (index) => index % every === 0 && index + every <= buckets.length;
  const labels = buckets.map((from, index) => element('span', '', hasRoom(index) ? duration(from) : ''));
  return [element('div', 'bars', ...bars), element('div', 'axis', ...labels)];
}

function percentilesLine(latency, run) {
  const figures = latency ? ['p50', 'p99', 'max'].map((key) => `${key}\xa0${duration(latency[key])}`) : ['no calls'];
  return element('div', 'faint', isDiff ? ['before: ', 'after: '][run] : '', figures.join(' · '));
}

function card(sides) {
  const latencies = sides.map((side) => side?.latency);
  const last = sides.findLast((side) => side?.latency);
  const title = element('h3', '', last.short_name);
  title.title = last.name;
  const totals = sides.map((side) => `${counted(side?.latency?.count ?? 0, 'call')} in ${duration(totalTimeOf(side))}`);
  const lines = latencies.map(percentilesLine);
  if (last.latency.overhead > totalTimeOf(last) / 2) {
    const share = percent(last.latency.overhead, totalTimeOf(last));
    lines.push(element('div', 'warning', `${share} of this is the probes' own time`));
  }
  return element('div', 'card', title, element('div', '', totals.join(' → ')), ...lines, ...histogram(latencies));
}

export function showLatencies() {
  const timeIn = (sides) => sides.reduce((sum, side) => sum + totalTimeOf(side), 0);
  const waiting = pairedFunctions().filter((sides) => sides.some((side) => side?.latency));
  waiting.sort((a, b) => timeIn(b) - timeIn(a));
  const cards = byId('histograms');
  const more = button('', () => showMore(4 * CARDS_AT_ONCE));
  function showMore(number) {
    more.before(...waiting.splice(0, number).map(card));
    more.textContent = counted(waiting.length, 'more function');
    more.hidden = waiting.length === 0;
  }
  byId('latency').hidden = waiting.length === 0;
  cards.replaceChildren(more);
  showMore(CARDS_AT_ONCE);
}
