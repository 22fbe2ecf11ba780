// The process tree beside the timeline, in which threads are selected.
/* global trace, state, go, bindField, showField, byId, element, classed, selectedThreads,
   threadChoice, trackHeight */
/* exported ProcessTree */
"use strict";

const INDENT = 10;
const MOST_INDENTS = 8;

/** Every process under its parent, and under it its threads if it has several. */
function allTracks() {
  /** @type {Map<number, {threads: number[], children: number[]}>} */
  const processes = new Map();
  const { threads } = trace;
  for (const index of [...threads.keys()].sort((a, b) => threads[a].tid - threads[b].tid)) {
    const process = processes.get(threads[index].pid) || { threads: [], children: [] };
    process.threads.push(index);
    processes.set(threads[index].pid, process);
  }
  /** @type {number[]} */
  const roots = [];
  processes.forEach((process, pid) => {
    const parent = processes.get(threads[process.threads[0]].parent);
    (parent ? parent.children : roots).push(pid);
  });

  /** @type {Track[]} */
  const tracks = [];
  // Reused pids can make a circle that no root leads to, so every process is also tried as one.
  const todo = [...roots, ...processes.keys()].reverse().map((pid) => ({ pid, depth: 0 }));
  for (let next = todo.pop(); next; next = todo.pop()) {
    const { pid, depth } = next;
    const process = processes.get(pid);
    if (process) {
      processes.delete(pid);
      const members = process.threads.map((index) => threads[index]);
      const { name, command } = members.find(({ tid }) => tid === pid) || members[0];
      const about = command === name ? "" : command;
      const place = { top: 0, height: 0 };
      tracks.push({ threads: process.threads, label: `${pid} ${name}`, about, depth, ...place });
      for (const index of members.length > 1 ? process.threads : []) {
        const label = `${threads[index].tid} ${threads[index].name}`;
        tracks.push({ threads: [index], label, about: "", depth: depth + 1, ...place });
      }
      process.children.reverse().forEach((child) => todo.push({ pid: child, depth: depth + 1 }));
    }
  }
  return tracks;
}

/** With no choice made all threads count, but none is ticked. */
function tickedThreads() {
  return new Set(state.pid || state.tid ? selectedThreads() : []);
}

/** @param {Track} track */
function trackRow(track) {
  const box = Object.assign(document.createElement("input"), { type: "checkbox" });
  box.addEventListener("change", () => {
    const ticked = tickedThreads();
    track.threads.forEach((index) => (box.checked ? ticked.add(index) : ticked.delete(index)));
    go(threadChoice([...ticked]));
  });
  const label = element("label", box, track.label, " ", classed("span", "note", track.about));
  label.title = `${track.label}\n${track.about}`;
  label.style.paddingLeft = `${INDENT * Math.min(track.depth, MOST_INDENTS)}px`;
  track.height = trackHeight(track);
  label.style.height = `${track.height}px`;
  return { track, box, label };
}

class ProcessTree {
  constructor() {
    this.rows = allTracks().map(trackRow);
    /**
     * Those that the filter lets through, from the top.
     * @type {Track[]}
     */
    this.tracks = [];
    this.shownFor = "";
    this.rows.forEach(({ label }) => byId("tree").append(label));
    bindField("filter");
    byId("select-listed").addEventListener("click", () => {
      go(threadChoice([...new Set(this.tracks.flatMap((track) => track.threads))]));
    });
  }

  show() {
    const choice = JSON.stringify([state.filter, state.pid, state.tid]);
    if (choice === this.shownFor) {
      return;
    }
    this.shownFor = choice;
    showField("filter");
    byId("select-listed").hidden = !state.filter;
    const ticked = tickedThreads();
    const words = state.filter.toLowerCase();
    let top = 0;
    this.tracks = [];
    for (const { track, box, label } of this.rows) {
      box.checked = track.threads.every((index) => ticked.has(index));
      box.indeterminate = !box.checked && track.threads.some((index) => ticked.has(index));
      label.hidden = !label.title.toLowerCase().includes(words);
      if (!label.hidden) {
        track.top = top;
        top += track.height;
        this.tracks.push(track);
      }
    }
    this.reveal(this.tracks.filter((track) => track.threads.every((index) => ticked.has(index))));
  }

  /**
   * Scrolls to the first of these, unless one is in sight.
   * @param {Track[]} tracks
   */
  reveal(tracks) {
    const frame = byId("tracks");
    const { scrollTop, clientHeight } = frame;
    const inSight = tracks.some(({ top, height }) => {
      return top + height > scrollTop && top < scrollTop + clientHeight;
    });
    if (tracks.length && !inSight) {
      frame.scrollTop = tracks[0].top;
    }
  }
}
