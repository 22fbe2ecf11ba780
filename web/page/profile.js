// Weights by stack, for the selection.
/* global report, trace, state, selectedThreads, coveredSpan */
/* exported Profile, cpuProfile, waitProfile, fixedProfile, WAIT_IS_IDLE */
"use strict";

const WAIT_IS_SAMPLED = 1;
const WAIT_IS_IDLE = 2;

class Profile {
  constructor() {
    const size = trace.stacks.count;
    /** By node. Only samples have counts. */
    this.self = new Float64Array(size);
    this.selfCount = new Float64Array(size);
    this.total = this.self;
    this.totalCount = this.selfCount;
    /** The idle time that has been left out. */
    this.idle = 0;
  }

  finish() {
    this.total = this.self.slice();
    this.totalCount = this.selfCount.slice();
    const { parent, count } = trace.stacks;
    for (let node = count - 1; node; node--) {
      this.total[parent[node]] += this.total[node];
      this.totalCount[parent[node]] += this.totalCount[node];
    }
    return this;
  }

  /**
   * @param {number[]} nodes
   * @returns {Sum} With their callees.
   */
  sumOf(nodes) {
    return {
      weight: nodes.reduce((sum, node) => sum + this.total[node], 0),
      count: nodes.reduce((sum, node) => sum + this.totalCount[node], 0),
    };
  }

  /**
   * Adds up by function or by line. Recursion counts once.
   * @param {Uint32Array} groupOf By node.
   */
  sumsBy(groupOf) {
    const { order, size, count } = trace.stacks;
    /** @type {Map<number, {self: Sum, cumul: Sum, countedUntil: number}>} */
    const groups = new Map();
    for (let at = 1; at < count; at++) {
      const node = order[at];
      if (!this.total[node]) {
        at += size[node] - 1;
        continue;
      }
      let sums = groups.get(groupOf[node]);
      if (!sums) {
        sums = { self: { weight: 0, count: 0 }, cumul: { weight: 0, count: 0 }, countedUntil: 0 };
        groups.set(groupOf[node], sums);
      }
      sums.self.weight += this.self[node];
      sums.self.count += this.selfCount[node];
      if (at >= sums.countedUntil) {
        sums.cumul.weight += this.total[node];
        sums.cumul.count += this.totalCount[node];
        sums.countedUntil = at + size[node];
      }
    }
    return groups;
  }
}

function cpuProfile() {
  const { samples } = trace;
  const profile = new Profile();
  samples.ending(selectedThreads(), coveredSpan(samples), (row) => {
    profile.self[samples.word(row, 0)] += samples.weight[row];
    profile.selfCount[samples.word(row, 0)] += samples.count[row];
  });
  return profile.finish();
}

/**
 * The blocked time of each key. As in lib/analysis/latency/wait_groups.c, the short waits of a
 * pool are shared out among those of them that have a stack.
 */
function waitTimes() {
  const { waits } = trace;
  const [times, weights, poolTimes, poolWeights] = [0, 0, 1, 1].map(
    (more) => new Float64Array(waits.keyCount + more)
  );
  waits.touching(selectedThreads(), coveredSpan(waits), (row, overlap) => {
    const time = waits.timeWithin(row, overlap);
    times[waits.key[row]] += time;
    if (time && waits.word(row, 2) & WAIT_IS_SAMPLED) {
      const weight = Math.floor(waits.weight[row] * (time / waits.total[row]));
      weights[waits.key[row]] += weight;
      poolWeights[waits.word(row, 1)] += weight;
      poolTimes[waits.word(row, 1)] += time;
    }
  });
  const shared = poolWeights.map((weight) => Number(weight > 0));
  return times.map((time, key) => {
    const pool = waits.keyWord(key, 1);
    if (!(waits.keyWord(key, 2) & WAIT_IS_SAMPLED) || !shared[pool]) {
      return time;
    }
    const share = weights[key] && Math.round(poolTimes[pool] * (weights[key] / poolWeights[pool]));
    poolTimes[pool] -= share;
    poolWeights[pool] -= weights[key];
    return share;
  });
}

function waitProfile() {
  const profile = new Profile();
  waitTimes().forEach((time, key) => {
    if (!state.idle && trace.waits.keyWord(key, 2) & WAIT_IS_IDLE) {
      profile.idle += time;
    } else {
      profile.self[trace.waits.keyWord(key, 0) || trace.stacks.stackless] += time;
    }
  });
  return profile.finish();
}

/** @param {string} measure */
function fixedProfile(measure) {
  const profile = new Profile();
  const pairs = report.weights[measure];
  for (let i = 0; i < pairs.length; i += 2) {
    profile.self[pairs[i] || trace.stacks.stackless] += pairs[i + 1];
  }
  return profile.finish();
}
