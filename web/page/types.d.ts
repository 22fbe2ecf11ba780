// What cli/page/ writes into the page. Times are nanoseconds from the start of the recording.
// A "text" is an index into the page's texts, and a "node" one into its tree of stacks.

/** Bytes, deflated and in base 64. Unless it says otherwise, they are varints. */
type Packed = string;

/** The text, a number to sort by, a node for a stack, and where a click on it leads. */
type Cell = [string, (number | null)?, number?, Partial<State>?];

interface Table {
  title: string;
  /** Of all the rows; `rows` may hold only the first. */
  count: number;
  notes: string[];
  columns: string[];
  rows: Cell[][];
  /** By row, if rows are about processes. */
  pids?: number[];
}

/** See cli/page/series.h. */
interface PackedSeries {
  /** More than 1 if events share rows. */
  step: number;
  keys: Packed;
  rows: Packed;
}

interface Finding {
  kind: string;
  text: string;
  evidence: string;
  pid: number;
  tid: number;
  from: number;
  to: number;
}

interface Moment {
  tid: number;
  start: number;
  duration: number;
  text: string;
}

/** A row of `report requests --slowest`. */
interface SlowRequest {
  tid: number;
  end: number;
  duration_ns: number;
  running_ns: number | null;
  runnable_ns: number | null;
  blocked_ns: number | null;
  queued_ns: number;
  stack: number;
  child_count: number;
  /** The longest, each as a text, a start and a duration. */
  children: [number, number, number][];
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
  from: number;
  to: number;
  /** The options that it was made with, such as " --pid 7" under "pid". */
  filters: Record<string, string>;
  findings: Finding[];
  story: string[];
  warnings: string[];
  summary: Table[];
  tables: Table[];

  /** UTF-8, one a line. */
  texts: Packed;
  /** From 1, three texts each: the name, the object and the runtime. */
  functions: Packed;
  /** From 1: a function, a text for the file, and a line. */
  lines: Packed;
  /** From 1: how far back the caller's node is, and an index into `lines`. */
  nodes: Packed;
  /** A pid, a tid, the parent's pid, and texts for the name and the command line. */
  threads: Packed;

  /** The key is a node, and the weight a period. */
  samples?: PackedSeries;
  /**
   * The key is a node, a pool, flags, the waker's tid and a text for the syscall. The weight is
   * the time that a sampled wait stands for.
   */
  waits?: PackedSeries;
  /** The key is 0 for running, 1 for runnable and 2 for blocked. See also THINNED_WORD. */
  states?: PackedSeries;
  /** The key is a text, and whether it failed. See also THINNED_WORD. */
  syscalls?: PackedSeries;
  /** The key is a text and a depth. */
  calls?: PackedSeries;
  /** The key is a text and flags. The weight is how long after its end that was recorded. */
  requests?: PackedSeries;
  slowest: SlowRequest[];

  /** Of the whole trace, by measure: pairs of a node and its own weight. */
  weights: Record<string, number[]>;
  /** For `diff`, by node: its percentages before and after, and 1 if that is more than noise. */
  changes?: [number, number, number][];
  sides: { name: string; warnings: string[] }[];

  stallCount: number;
  stalls: Moment[];
  markCount: number;
  marks: Moment[];
  /** Pairs of a time and the live bytes. */
  heap: [number, number][];
  memoryBins: number;
  memory: Band[];
}

// The page's own.

/** All that the reader has chosen, as it stands in the URL. "" is the default. */
interface State {
  /** Two times with a comma between: the selection, and what the timeline shows. */
  range: string;
  view: string;
  pid: string;
  tid: string;
  /** Words that the process tree is narrowed to. */
  filter: string;
  tab: string;
  measure: string;
  idle: string;
  direction: string;
  /** The function that `direction` "callers" and "callees" are about. */
  fn: string;
  /** The functions from the root to the box that fills the width. */
  zoom: string;
  search: string;
  match: string;
  table: string;
  sort: string;
  /** The row of the chosen request. */
  request: string;
  /** The part of the memory map that is shown, and the layers that are not. */
  map: string;
  hide: string;
}

interface Point {
  x: number;
  y: number;
}

interface Span {
  from: number;
  to: number;
}

interface Thread {
  pid: number;
  tid: number;
  parent: number;
  name: string;
  command: string;
}

/** A row of the timeline: a process, or one thread of a process that has several. */
interface Track {
  threads: number[];
  label: string;
  about: string;
  depth: number;
  top: number;
  height: number;
}

interface Sum {
  weight: number;
  count: number;
}

/** A box of a flame graph. Its children are only made when they are wide enough to see. */
interface Box extends Sum {
  fn: number;
  /** One of the nodes that it stands for. */
  node: number;
  children(): Box[];
}

interface PlacedBox {
  box: Box;
  parent: PlacedBox | null;
  x: number;
  width: number;
  depth: number;
}

declare class DecompressionStream extends TransformStream<Uint8Array, Uint8Array> {
  constructor(format: string);
}
