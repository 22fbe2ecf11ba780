// The tree of all stacks. Node 0 is the root, and a caller comes before its callees.
/* exported Stacks */
"use strict";

class Stacks {
  /**
   * @param {string[]} texts
   * @param {Float64Array} functions
   * @param {Float64Array} lines
   * @param {Float64Array} nodes
   */
  constructor(texts, functions, lines, nodes) {
    this.functions = [{ name: "all", object: "", runtime: "" }];
    for (let i = 0; i < functions.length; i += 3) {
      const [name, object, runtime] = [0, 1, 2].map((word) => texts[functions[i + word]]);
      this.functions.push({ name, object, runtime });
    }
    this.lines = [{ fn: 0, place: "" }];
    for (let i = 0; i < lines.length; i += 3) {
      const [file, line] = [texts[lines[i + 1]], lines[i + 2]];
      this.lines.push({ fn: lines[i], place: file && line ? `${file}:${line}` : file });
    }
    this.functions.push({ name: "[no stack]", object: "", runtime: "" });
    this.lines.push({ fn: this.functions.length - 1, place: "" });

    this.count = nodes.length / 2 + 2;
    /** The node for time whose stack was not taken. */
    this.stackless = this.count - 1;
    this.parent = new Uint32Array(this.count);
    this.line = new Uint32Array(this.count);
    for (let node = 1; node < this.stackless; node++) {
      this.parent[node] = node - nodes[2 * node - 2];
      this.line[node] = nodes[2 * node - 1];
    }
    this.line[this.stackless] = this.lines.length - 1;
    this.fn = this.line.map((line) => this.lines[line].fn);

    /** Every node, depth first. A node's subtree takes `size` places from its `position`. */
    this.order = new Uint32Array(this.count);
    this.position = new Uint32Array(this.count);
    this.size = new Uint32Array(this.count).fill(1);
    this.arrange();
  }

  arrange() {
    for (let node = this.count - 1; node; node--) {
      this.size[this.parent[node]] += this.size[node];
    }
    const taken = new Uint32Array(this.count);
    for (let node = 1; node < this.count; node++) {
      const parent = this.parent[node];
      this.position[node] = this.position[parent] + 1 + taken[parent];
      this.order[this.position[node]] = node;
      taken[parent] += this.size[node];
    }
  }

  /**
   * @param {number} node
   * @param {(callee: number) => void} visit
   */
  callees(node, visit) {
    const end = this.position[node] + this.size[node];
    for (let at = this.position[node] + 1; at < end; at += this.size[this.order[at]]) {
      visit(this.order[at]);
    }
  }

  /**
   * The nodes of the chosen functions that none of them calls, so that no stack counts twice.
   * @param {(fn: number) => boolean} chosen
   */
  outermost(chosen) {
    const nodes = [];
    for (let at = 1; at < this.count; at++) {
      const node = this.order[at];
      if (chosen(this.fn[node])) {
        nodes.push(node);
        at += this.size[node] - 1;
      }
    }
    return nodes;
  }

  /**
   * A node and its callers.
   * @param {number} node
   */
  path(node) {
    const nodes = [];
    for (; node; node = this.parent[node]) {
      nodes.push(node);
    }
    return nodes;
  }

  /**
   * The whole stack, a function a line.
   * @param {number} node
   */
  describe(node) {
    const frames = this.path(node).map((at) => {
      const { name, object } = this.functions[this.fn[at]];
      return `${name}  ${this.lines[this.line[at]].place.replace(/.*\//, "") || object}`;
    });
    return frames.join("\n");
  }

  /**
   * The stack in one line, without the kernel's part unless that is all.
   * @param {number} node
   */
  brief(node) {
    const all = this.path(node).map((at) => this.functions[this.fn[at]]);
    const own = all.filter(({ runtime }) => runtime !== "kernel");
    return (own.length ? own : all).slice(0, 12).map(({ name }) => name).join(" < ");
  }
}
