// node --allow-natives-syntax node_scenes.js SCENE [ARGUMENT]. Each scene prints lines of JSON.
'use strict';
const fs = require('fs');
const vm = require('vm');
const { Worker, isMainThread, workerData } = require('worker_threads');

const intrinsic = (name) => new Function('f', `return %${name}(f)`);
const say = (value) => fs.writeSync(1, JSON.stringify(value) + '\n');
const cell = new Int32Array(new SharedArrayBuffer(4));

// V8's own account of the caller's stack, as [function, file, line].
function account() {
  const usual = Error.prepareStackTrace;
  Error.stackTraceLimit = Infinity;
  Error.prepareStackTrace = (error, sites) => sites.slice(1).map(
    (site) => [site.getFunctionName(), site.getFileName(), site.getLineNumber()]);
  const sites = new Error().stack;
  Error.prepareStackTrace = usual;
  return sites;
}

// Repeats the work until the process has had this much more of the CPU.
function forCpu(ms, work) {
  const start = process.cpuUsage();
  while (process.cpuUsage(start).user < ms * 1000) work();
}

const job = { rounds: 1, act() {} };

function leaf(rounds) {
  let sum = 0;
  for (let i = 0; i < rounds; i++) sum = (sum * 31 + i) & 0xffff; // HOT
  job.act();
  return sum;
}

function größe(rounds) {
  return leaf(rounds) + 1;
}

class Cart {
  constructor(rounds) {
    this.sum = this.total(rounds);
  }

  total(rounds) {
    const wide = 100000; // Its bytecode has a prefix.
    return größe(rounds) + wide;
  }
}

function outer() {
  return new Cart(job.rounds).sum;
}

// A built-in function and one without a name are part of every stack.
function perform(steps) {
  [0].forEach(() => {
    for (const step of steps) step(outer);
  });
}

function compile(tier) {
  const all = [leaf, größe, Cart, Cart.prototype.total, outer];
  if (tier === 'sparkplug') all.forEach(intrinsic('CompileBaseline'));
  if (tier !== 'maglev' && tier !== 'turbofan') return;
  all.forEach(intrinsic('PrepareFunctionForOptimization'));
  // A call that has had several targets is not inlined, and another does not undo the code.
  for (let i = 0; i < 50; i++) {
    Object.assign(job, { rounds: i, act: new Function(`return ${i}`) });
    outer();
  }
  intrinsic(tier === 'maglev' ? 'OptimizeMaglevOnNextCall' : 'OptimizeFunctionOnNextCall')(outer);
  outer();
}

function drive(run, ms) {
  const start = process.cpuUsage();
  do run(); while (process.cpuUsage(start).user < ms * 1000);
}

function nap() {
  Atomics.wait(cell, 0, 0, 20);
}

// The same stack runs, waits, and is then asked for, since asking has V8 collect positions.
function play(acts) {
  perform(acts.map(([rounds, ms, act]) => (run) => {
    Object.assign(job, { rounds, act });
    drive(run, ms);
  }));
}

const tell = () => say(account().slice(1));

const WASM_LOOP = [
  0, 97, 115, 109, 1, 0, 0, 0, // The header.
  1, 5, 1, 96, 1, 127, 0, 3, 2, 1, 0, 7, 5, 1, 1, 102, 0, 0, // It exports f(i32).
  10, 16, 1, 14, 0, 3, 64, 32, 0, 65, 1, 107, 34, 0, 13, 0, 11, 11, // while (--n);
];

const scenes = {
  tier(tier) {
    outer();
    compile(tier);
    const inTier = () => tier !== 'maglev' || intrinsic('ActiveTierIsMaglev')(outer);
    const naps = Array(5).fill([0, 0, nap]);
    play([[200000, 300, Object], ...naps, [0, 0, () => say(inTier())], [0, 0, tell]]);
  },

  asleep(tier) {
    outer();
    compile(tier);
    play([[0, 0, tell], [0, 0, function listen() {
      say('ready');
      fs.readSync(0, Buffer.alloc(1));
    }]]);
  },

  // Code that is given up while it is on the stack.
  abandoned(tier) {
    outer();
    compile(tier);
    play([[0, 0, function abandon() {
      intrinsic('DeoptimizeFunction')(outer);
      say(account());
      for (let i = 0; i < 5; i++) nap();
    }]]);
  },

  // Scripts come and go, so that functions and code take each other's addresses.
  churn() {
    let n = 0;
    forCpu(3000, () => {
      n++;
      const source = '\n'.repeat(n % 7) +
        `function in${n}(k) { let s = 0; while (k--) s = (s * 3 + k) & 255; return s; }\n` +
        `function out${n}() { for (let i = 0; i < 400; i++) in${n}(1000); }\nout${n}();`;
      vm.compileFunction(source, [], { filename: `script${n}.js` })();
      if (n % 10 === 0) global.gc();
    });
  },

  // Code that has no file. Says where Error.stack puts each function's loop.
  evaluated() {
    const body = '\n\nif (!k) return new Error().stack; while (k--) s = (s * 3 + k) & 255; return s;';
    const make = (name, end) => new Function(`return function ${name}(k, s) {${body}}${end}`)();
    for (const work of [make('bare', ''), make('labelled', '\n//# sourceURL=views/page.tpl')]) {
      const [, file, line] = work(0).split('\n')[1].match(/([^ (]+):(\d+):\d+\)$/);
      say([[work.name, file, Number(line)]]);
      forCpu(150, () => work(1e5, 0));
    }
  },

  // Says how long its collections took, by its own clock.
  collections() {
    global.kept = Array.from({ length: 300000 }, (_, i) => ({ i }));
    const start = process.cpuUsage();
    forCpu(700, function tidy() {
      global.gc();
    });
    const used = process.cpuUsage(start);
    say([[used.user + used.system]]);
  },

  worker() {
    new Worker(__filename, { workerData: ['tier', 'ignition'] });
    forCpu(100, function inMain() {
      for (let i = 0; i < 1e5; i++);
    });
  },

  foreign() {
    const { f } = new WebAssembly.Instance(new WebAssembly.Module(new Uint8Array(WASM_LOOP))).exports;
    const text = 'ab'.repeat(5000);
    forCpu(150, function callsWasm() {
      f(1e6);
    });
    forCpu(150, function callsRegExp() {
      /(a|b)*c/y.test(text);
    });
  },
};

// Compiled code is read from the process, so that must last until the recorder has caught up.
function linger() {
  Atomics.wait(cell, 0, 0, 300);
}

const [scene, argument] = isMainThread ? process.argv.slice(2) : workerData;
scenes[scene](argument);
linger();
