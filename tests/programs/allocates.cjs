// For each line of stdin, allocates a buffer of a size that nothing else uses. The line "heat" has
// outer compiled first, with middle inlined. The line "cool" makes V8 give up that code during the
// call, and rebuild the frames of both. Run it with --allow-natives-syntax.
const fs = require('fs');

function inner(size) {
  return Buffer.allocUnsafeSlow(size).length;
}

function middle(size, factor) {
  return inner(size * factor) + 1;
}

function outer(size, factor) {
  return middle(size, factor) + 1;
}

%NeverOptimizeFunction(inner);
fs.writeSync(1, 'ready\n');
const line = Buffer.alloc(16);
for (let length; (length = fs.readSync(0, line)) > 0; fs.writeSync(1, 'done\n')) {
  const order = line.toString('latin1', 0, length).trim();
  if (order === 'heat') {
    %PrepareFunctionForOptimization(middle);
    %PrepareFunctionForOptimization(outer);
    outer(8, 1);
    %OptimizeFunctionOnNextCall(outer);
    outer(8, 1);
  }
  outer(123457, order === 'cool' ? '1' : 1);
}
