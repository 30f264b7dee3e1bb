// Throughput as bars and backlog as a line, on one scale: both count documents.

import { h, svg } from "./dom.js";

const [HEIGHT, LEFT, TOP, BOTTOM] = [240, 46, 10, 26];
const LINES = 4;
const LABEL_MINUTES = [10, 30, 60, 180, 360, 720, 1440, 2880, 4320];

function roundStep(most) {
  const power = 10 ** Math.floor(Math.log10(Math.max(1, most / LINES)));
  return [1, 2, 3, 5, 10].map((factor) => factor * power).find((step) => step * LINES >= most);
}

export function plot({ points, step_minutes, width }) {
  const step = roundStep(Math.max(...points.flatMap((point) => [point.finished, point.backlog])));
  const slot = (width - LEFT - 8) / points.length;
  const x = (at) => LEFT + (at + 0.5) * slot;
  const y = (count) => TOP + (HEIGHT - TOP - BOTTOM) * (1 - count / (step * LINES));
  const format = { hour: "numeric", minute: "2-digit", weekday: step_minutes * points.length > 1440 ? "short" : undefined };
  const clock = (point) => new Date(point.time).toLocaleString([], format);
  const every = LABEL_MINUTES.find((minutes) => (minutes / step_minutes) * slot >= 90) ?? LABEL_MINUTES.at(-1);
  const isRound = (point) => (Date.parse(point.time) / 60_000) % every === 0;

  const grid = Array.from({ length: LINES + 1 }, (_, at) => [
    svg("line", { x1: LEFT, x2: width, y1: y(at * step), y2: y(at * step) }),
    svg("text", { x: LEFT - 8, y: y(at * step) + 4, "text-anchor": "end" }, (at * step).toLocaleString([], { notation: "compact" })),
  ]);
  const times = points.map((point, at) => isRound(point) && x(at) < width - 40 && svg("text", { x: x(at), y: HEIGHT - 6, "text-anchor": "middle" }, clock(point)));
  const bars = points.map((point, at) =>
    svg(
      "g",
      {},
      svg("title", {}, `${clock(point)}: ${point.finished} finished, ${point.backlog} waiting`),
      svg("rect", { class: "slot", x: x(at) - slot / 2, y: TOP, width: slot, height: y(0) - TOP }),
      svg("rect", { class: "bar", x: x(at) - slot * 0.36, y: y(point.finished), width: slot * 0.72, height: y(0) - y(point.finished), rx: 2 }),
    ),
  );
  return [
    svg(
      "svg",
      { class: "plot", viewBox: `0 0 ${width} ${HEIGHT}`, role: "img", "aria-label": "Throughput and backlog" },
      grid,
      times,
      bars,
      svg("polyline", { points: points.map((point, at) => `${x(at)},${y(point.backlog)}`).join(" ") }),
    ),
    h("div", { class: "row wide" }, h("small", { class: "key bar" }, `Documents finished in ${step_minutes} min`), h("small", { class: "key line" }, "Waiting, in NATS or to be indexed")),
  ];
}
