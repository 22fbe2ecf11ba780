// speedscope_import.js RELEASE_DIRECTORY: reads stdin with speedscope's own importer, and prints
// each profile as speedscope would draw it in time order.
"use strict";
const fs = require("fs");
const path = require("path");
const vm = require("vm");

// The release is one script that ends by drawing the page. It is run up to there.
const directory = process.argv[2];
const script = fs.readdirSync(directory).find((name) => /^speedscope-.*\.js$/.test(name));
const source = fs.readFileSync(path.join(directory, script), "utf8");
const importer = /async function (\w+)\(\w+,\w+\)\{return\(await \w+\)\.importProfileGroupFromText/;
const start = source.slice(0, source.lastIndexOf("console.log(`speedscope v"));

const anything = new Proxy(function () {}, {
  get: (target, key) => (key === Symbol.toPrimitive ? () => "" : anything),
  apply: () => anything,
});
const page = { TextDecoder, TextEncoder, URL, setTimeout, console: { ...console, log() {} } };
for (const name of ["window", "self", "document", "navigator", "matchMedia", "localStorage"]) {
  page[name] = anything;
}
const load = vm.runInNewContext(`${start} return ${importer.exec(source)[1]}; })()`, page);

function drawn(profile) {
  const stack = [];
  const stretches = [];
  let since = 0;
  function advance(value) {
    if (value > since) stretches.push([[...stack], value - since]);
    since = value;
  }
  profile.forEachCall(
    (node, value) => (advance(value), stack.push(node.frame.name)),
    (node, value) => (advance(value), stack.pop()),
  );
  return { name: profile.getName(), unit: profile.getWeightUnit(), stretches };
}

load("export", fs.readFileSync(0, "utf8")).then((group) => {
  process.stdout.write(JSON.stringify(group.profiles.map(drawn)));
});
