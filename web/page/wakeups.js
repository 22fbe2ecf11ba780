// Arrows on the timeline, from each waker to the thread that it woke.
/* global trace, STATE_HEIGHT */
/* exported drawWakeups */
"use strict";

/** More would hide the tracks. */
const MOST_ARROWS = 100;

/**
 * @param {TrackPainter} painter
 * @param {Track[]} tracks
 * @param {Set<number>} selected An arrow has one of these threads at one of its ends.
 * @param {Span} sight How far down the tracks in sight start and end. So has one of those.
 * @returns {boolean} False if there are too many to draw.
 */
function drawWakeups(painter, tracks, selected, sight) {
  const { waits, threads } = trace;
  const single = tracks.filter((track) => track.threads.length === 1);
  const byTid = new Map(single.map((track) => [threads[track.threads[0]].tid, track]));
  /** @type {{time: number, from: number, to: number}[]} */
  const arrows = [];
  let count = 0;
  /** @type {(track: Track) => boolean} */
  const inSight = ({ top, height }) => top + height > sight.from && top < sight.to;
  /** @type {(track: Track) => boolean} */
  const isSelected = (track) => selected.has(track.threads[0]);
  for (const woken of single) {
    waits.ending(woken.threads, painter.view, (row) => {
      const waker = byTid.get(waits.word(row, 3));
      if (waker && (isSelected(woken) || isSelected(waker)) && (inSight(woken) || inSight(waker))) {
        count += waits.count[row];
        if (count <= MOST_ARROWS && waits.count[row] === 1) {
          arrows.push({ time: waits.end[row], from: waker.top, to: woken.top });
        }
      }
    });
  }
  const { context } = painter;
  context.strokeStyle = context.fillStyle = painter.colours.ink;
  for (const { time, from, to } of count > MOST_ARROWS ? [] : arrows) {
    const x = Math.round(painter.xOf(time)) + 0.5;
    const [tail, tip] = [from + STATE_HEIGHT / 2, to + STATE_HEIGHT / 2];
    const back = tip - 6 * Math.sign(tip - tail);
    context.stroke(new Path2D(`M${x} ${tail}V${tip}`));
    context.fill(new Path2D(`M${x} ${tip}L${x - 3} ${back}H${x + 3}Z`));
    context.fillRect(x - 1.5, tail - 1.5, 3, 3);
  }
  return count <= MOST_ARROWS;
}
