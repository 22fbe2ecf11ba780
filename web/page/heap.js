// The live heap over time.
/* global report, state, parseSpan, byId, formatSize, formatSeconds, themeColour, canvasStart,
   drawTimeAxis, onHover, GUTTER, AXIS_HEIGHT */
/* exported HeapChart */
"use strict";

const HEAP_HEIGHT = 140;

class HeapChart {
  constructor() {
    this.canvas = byId("heap");
    onHover(this.canvas, ({ x }) => {
      const point = report.heap.find(([time]) => this.xOf(time) >= x);
      return point && x >= GUTTER
        ? `${formatSeconds(point[0])} s\n${formatSize(point[1])} live`
        : "";
    });
  }

  /** @param {number} time */
  xOf(time) {
    const { from, to } = parseSpan(state.view);
    return GUTTER + ((time - from) / (to - from)) * (this.canvas.clientWidth - GUTTER);
  }

  draw() {
    const context = canvasStart(this.canvas, HEAP_HEIGHT);
    const peak = Math.max(...report.heap.map(([, bytes]) => bytes), 1);
    const top = AXIS_HEIGHT + 4;
    context.beginPath();
    for (const [time, bytes] of report.heap) {
      context.lineTo(this.xOf(time), HEAP_HEIGHT - ((HEAP_HEIGHT - top) * bytes) / peak);
    }
    context.strokeStyle = context.fillStyle = themeColour("accent");
    context.stroke();
    context.lineTo(this.xOf(report.heap[report.heap.length - 1][0]), HEAP_HEIGHT);
    context.lineTo(this.xOf(report.heap[0][0]), HEAP_HEIGHT);
    context.globalAlpha = 0.2;
    context.fill();

    context.globalAlpha = 1;
    context.clearRect(0, 0, GUTTER, HEAP_HEIGHT);
    drawTimeAxis(context, parseSpan(state.view));
    context.textAlign = "right";
    context.fillText(formatSize(peak), GUTTER - 8, top + 2);
    context.fillText("0", GUTTER - 8, HEAP_HEIGHT - 6);
  }
}
