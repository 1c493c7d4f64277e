// The data that flame_graph.cc writes. There is one run, or for a diff two: the earlier and the later.
import { byId } from './dom.js';

export const data = JSON.parse(byId('data').textContent);
export const isDiff = data.runs.length === 2;
export const timeWeight = data.weights.findIndex((weight) => weight.source === 'time');

// Reads what packed_numbers.h has written. Bitwise operators would cut the numbers to 32 bits.
export function unpack(packed, ArrayType = Float64Array) {
  const bytes = atob(packed);
  const numbers = new ArrayType(bytes.length);
  let count = 0;
  let number = 0;
  let scale = 1;
  for (let at = 0; at < bytes.length; at++) {
    const byte = bytes.charCodeAt(at);
    number += (byte & 127) * scale;
    scale *= 128;
    if (byte >= 128) continue;
    numbers[count++] = number;
    number = 0;
    scale = 1;
  }
  return numbers.slice(0, count);
}
