// What cli/page/ writes into the page. Times are nanoseconds from the start of the range.

/** The text, then a number to sort by or a whole stack to show. */
type Cell = [string, (number | string | null)?];

interface Table {
  title: string;
  /** Of all the rows; `rows` may hold only the first. */
  count: number;
  notes: string[];
  columns: string[];
  rows: Cell[][];
}

interface Flame {
  measure: "cpu" | "waits" | "heap" | "live";
  title: string;
  /** The equal parts that the range is divided into. */
  bins: number;
  /** Pairs, depth first from the root: the caller's box, and an index into `names`. */
  boxes: number[];
  names: string[];
  /** The names that are the kernel's. */
  kernel: number[];
  /** Triples: a box, a bin, and the box's own weight in it. */
  entries: number[];
  /** For the CPU, whose weights are sums of periods: how many samples each triple has. */
  samples: number[];
}

/** A state has a letter for each part of the range: from a for never to z for throughout. */
interface Thread {
  tid: number;
  name: string;
  running: string;
  runnable: string;
  blocked: string;
}

interface Moment {
  tid: number;
  start: number;
  duration: number;
  text: string;
}

interface Band {
  name: string;
  mapping: string;
  /** The bytes that a row stands for. */
  step: number;
  /** Each is its address over `step`, then triples: a bin, its reads and its writes. */
  rows: number[][];
}

interface Report {
  title: string;
  /** Of the range, from the start of the recording. */
  offset: number;
  duration: number;
  story: string[];
  warnings: string[];
  summary: Table[];
  tables: Table[];
  flames: Flame[];
  threadCount: number;
  threads: Thread[];
  stalls: Moment[];
  markCount: number;
  marks: Moment[];
  /** Pairs of a time and the live bytes. */
  heap: [number, number][];
  memoryBins: number;
  memory: Band[];
}

interface Point {
  x: number;
  y: number;
}

/** A part of a whole, from 0 to 1. */
interface Span {
  from: number;
  to: number;
}
