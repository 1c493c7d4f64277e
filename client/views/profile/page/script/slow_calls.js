// The slowest calls. Each opens to its stack, and with --why to where its time went.
import { calls } from './calls.js';
import { byId, colourKey, element } from './dom.js';
import { currentRuns } from './figures.js';
import { state } from './state.js';
import { counted, duration, momentText, percent } from './text.js';

// The colours of running and of waiting for a CPU, and then of each kind of wait.
const TIME_COLOURS = {
  running: '#e9894a', runnable: '#e5c04b', lock: '#d6455d', disk: '#4b8fe2', network: '#35b0a7', pipe: '#7fb94d',
  poll: '#8f86e0', sleep: '#9aa5b4', 'page-fault': '#c56bd1', child: '#b08a62', other: '#6b7685',
};

const baseName = (path) => path?.split('/').at(-1);
const nameOfFrame = (frame) => frame.function ?? `[${baseName(frame.module) ?? frame.language ?? frame.address}]`;
const sourceOfFrame = (frame) => (frame.file && frame.line ? `  ${baseName(frame.file)}:${frame.line}` : '');

function stackLines(frames) {
  const lines = frames.map((frame) => `  ${nameOfFrame(frame)}${sourceOfFrame(frame)}`);
  return element('pre', 'code', lines.join('\n'));
}

function timeSplit(why, wholeNs) {
  const parts = [['running', why.running_ns], ['runnable', why.runnable_ns], ...Object.entries(why.blocked_ns ?? {})]
    .filter(([, ns]) => ns > 0).sort(([, a], [, b]) => b - a);
  const colourOf = (kind) => TIME_COLOURS[kind] ?? TIME_COLOURS.other;
  const bar = element('div', 'split', ...parts.map(([kind, ns]) => {
    const part = element('div', '');
    part.style.cssText = `flex:${ns / wholeNs};background:${colourOf(kind)}`;
    return part;
  }));
  const keys = parts.map(([kind, ns]) =>
    colourKey(`${kind} ${duration(ns)} (${percent(ns, wholeNs)})`, colourOf(kind)));
  return [bar, element('p', '', ...keys)];
}

function waitParts(wait) {
  const how = [wait.syscall && `in ${wait.syscall}`, wait.count > 1 && counted(wait.count, 'time')].filter(Boolean);
  const heading = [`${duration(wait.duration_ns)} ${wait.kind}`, ...how].join(', ');
  const parts = [element('h4', '', heading), stackLines(wait.stack ?? [])];
  if (wait.kernel_stack?.length) parts.push(element('p', 'faint', 'in the kernel'), stackLines(wait.kernel_stack));
  if (wait.waker?.hidden) {
    parts.push(element('p', 'faint', "woken by another user's thread"));
  } else if (wait.waker) {
    const { comm, pid, tid, stack } = wait.waker;
    parts.push(element('p', 'faint', `woken by ${comm ?? '?'} ${pid ?? '?'}/${tid ?? '?'}`), stackLines(stack ?? []));
  }
  return parts;
}

function whyBlock({ why, duration: wholeNs }) {
  const places = (why.profile ?? []).flatMap(({ samples, stack }) =>
    [element('h4', '', `running, in ${counted(samples, 'sample')}`), stackLines(stack ?? [])]);
  return element('div', 'why', ...timeSplit(why, wholeNs), ...(why.waits ?? []).flatMap(waitParts), ...places);
}

function slowCall(call) {
  const thread = [call.host, call.comm, call.pid && `${call.pid}/${call.tid}`].filter(Boolean).join(' ');
  const moment = momentText(call.at, call.isRough ? calls.slice : 1000, state.clock === 'day');
  const place = [thread, `${call.isRough ? 'near' : 'at'} ${moment}`].filter(Boolean).join(' · ');
  const values = call.values ?? '';
  const summary = element('summary', '', element('b', '', duration(call.duration)),
    element('span', 'code', (call.stack[0] ?? call.name) + values), element('span', 'faint', place));
  if (call.why) summary.append(element('span', 'headline', call.why.summary));
  if (call.why_missing) summary.append(element('span', 'headline', `--why has no answer: ${call.why_missing}`));

  // There may be ten thousand calls, so each gets its content only when it is opened.
  const body = element('div', 'call');
  summary.addEventListener('click', () => {
    const stack = [call.name + values, ...call.stack.slice(1).map((name) => `  from ${name}`)];
    body.replaceChildren(element('pre', 'code', stack.join('\n')), call.why ? whyBlock(call) : '');
  }, { once: true });
  return element('details', '', summary, body);
}

export function showSlowest() {
  const { slowest } = currentRuns().at(-1);
  byId('slow').hidden = slowest.length === 0;
  byId('slowest').replaceChildren(...slowest.map(slowCall));
}
