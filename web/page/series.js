// Events of one kind, by thread and then by their end. See cli/page/series.h.
/* exported Series */
"use strict";

const KEY_WORDS = 5;
const SERIES_COLUMNS = 8;

class Series {
  /**
   * @param {number} step
   * @param {Float64Array} keys
   * @param {Float64Array} cells
   * @param {number} threadCount
   */
  constructor(step, keys, cells, threadCount) {
    const size = cells.length / SERIES_COLUMNS;
    const column = (/** @type {number} */ at) => cells.subarray(at * size, (at + 1) * size);
    this.step = step;
    this.size = size;
    this.keys = keys;
    this.keyCount = keys.length / KEY_WORDS;
    this.end = column(0);
    this.thread = column(1);
    this.key = column(2);
    this.length = column(3);
    this.count = column(4);
    this.total = column(5);
    this.max = column(6);
    this.weight = column(7);
    /** By thread: its first row. Its last is before the next thread's first. */
    this.first = new Uint32Array(threadCount + 1);
    for (let row = 0; row < size; row++) {
      this.end[row] += this.first[this.thread[row] + 1]++ ? this.end[row - 1] : 0;
      if (this.count[row] === 1 && !this.total[row]) {
        this.total[row] = this.max[row] = this.length[row];
      }
    }
    for (let thread = 0; thread < threadCount; thread++) {
      this.first[thread + 1] += this.first[thread];
    }
  }

  /**
   * @param {number} key
   * @param {number} index
   */
  keyWord(key, index) {
    return this.keys[key * KEY_WORDS + index];
  }

  /**
   * A word of a row's key.
   * @param {number} row
   * @param {number} index
   */
  word(row, index) {
    return this.keyWord(this.key[row], index);
  }

  /** @param {number} row */
  start(row) {
    return this.end[row] - this.length[row];
  }

  /**
   * Visits the rows of these threads that touch a span, with the part of each that lies in it.
   * @param {number[]} threads
   * @param {Span} span
   * @param {(row: number, overlap: number) => void} visit
   */
  touching(threads, { from, to }, visit) {
    const { end, length, first } = this;
    for (const thread of threads) {
      for (let row = first[thread]; row < first[thread + 1]; row++) {
        const start = end[row] - length[row];
        if (end[row] >= from && start <= to) {
          visit(row, Math.min(end[row], to) - Math.max(start, from));
        }
      }
    }
  }

  /**
   * The same for those that end in it.
   * @param {number[]} threads
   * @param {Span} span
   * @param {(row: number) => void} visit
   */
  ending(threads, span, visit) {
    this.touching(threads, span, (row) => this.end[row] <= span.to && visit(row));
  }

  /**
   * How much of a row's time counts. A shared row is never cut, if the span is of whole steps.
   * @param {number} row
   * @param {number} overlap
   */
  timeWithin(row, overlap) {
    return overlap === this.length[row] ? this.total[row] : overlap;
  }
}
