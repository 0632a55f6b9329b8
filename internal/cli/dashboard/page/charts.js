// Usage, waiting time and counts over time. The three charts share one cursor.

import { byId, clamp, hasModifier, html, show, svg } from "./dom.js";
import { amount, binaryPower, clock, count, duration, isBytes, shortName } from "./format.js";
import { load } from "./meter.js";

export class Charts {
  #element = byId("charts");
  #history;
  /** The resource that the user has asked for, and the one that is shown. */
  #chosen;
  #resource;
  /** The index of the point under the cursor. Without one, the legends show the present. */
  #cursor;

  constructor() {
    this.#element.addEventListener("pointermove", (event) => this.#point(event));
    this.#element.addEventListener("pointerleave", () => this.#setCursor(undefined));
    this.#element.addEventListener("focusout", () => this.#setCursor(undefined));
    this.#element.addEventListener("keydown", (event) => this.#key(event));
    this.#element.addEventListener("change", ({ target }) => {
      this.#chosen = target.value;
      this.show();
    });
  }

  /** `history` has `points` that are `step` apart and end at `end`. A point is null where nothing is known. */
  show(history = this.#history) {
    this.#history = history;
    const { points, step, end } = history;
    const totals = points.findLast(Boolean)?.totals ?? [];
    const resource = this.#chooseResource(totals);
    const total = (point) => point.totals.find((meter) => meter.resource === resource);
    const last = points.length - 1;
    const cursor = this.#cursor === undefined ? undefined : Math.min(this.#cursor, last);
    const frame = { points, cursor, from: `${duration(last * step)} ago`, to: cursor === undefined ? "now" : clock(end - (last - cursor) * step) };

    show(this.#element,
      drawChart(frame, {
        title: "Usage",
        control: totals.length > 0 && html("select", { "aria-label": "Resource" }, totals.map((meter) =>
          html("option", { value: meter.resource, selected: meter.resource === resource ? "" : undefined }, shortName(meter.resource)))),
        format: (value) => amount(resource, value),
        top: isBytes(resource) ? binaryCeiling : ceiling,
        lines: [
          { name: "used", tone: "running", area: true, value: (point) => total(point)?.used },
          { name: "nominal", tone: "nominal", value: (point) => total(point)?.nominal },
        ],
      }),
      drawChart(frame, {
        title: "Waiting time",
        format: duration,
        top: timeCeiling,
        lines: [
          { name: "longest", tone: "waiting", area: true, value: (point) => point.longestWait },
          { name: "median", tone: "median", value: (point) => point.medianWait },
        ],
      }),
      drawChart(frame, {
        title: "Workloads",
        format: count,
        top: ceiling,
        lines: [
          { name: "waiting", tone: "waiting", area: true, value: (point) => point.waiting },
          { name: "running", tone: "running", area: true, value: (point) => point.running },
        ],
      }));
    // Once somebody has chosen, a select no longer follows its options' attributes.
    const select = this.#element.querySelector("select");
    if (select && select.value !== resource) select.value = resource;
  }

  /** Unless the user has chosen, it is the scarcest one. A small lead does not count, or the chart would keep changing. */
  #chooseResource(totals) {
    const score = (meter) => (meter.resource === this.#chosen ? Infinity : Math.min(load(meter), 10) + (meter.resource === this.#resource ? 0.1 : 0));
    this.#resource = totals.toSorted((a, b) => score(b) - score(a))[0]?.resource ?? "";
    return this.#resource;
  }

  #setCursor(index) {
    if (index === this.#cursor) return;
    this.#cursor = index;
    this.show();
  }

  #point({ target, clientX }) {
    const box = target.closest(".plot")?.getBoundingClientRect();
    this.#setCursor(box && Math.round(clamp((clientX - box.left) / box.width, 0, 1) * (this.#history.points.length - 1)));
  }

  #key(event) {
    const last = this.#history.points.length - 1;
    const step = { ArrowLeft: -1, ArrowRight: 1, Home: -last, End: last }[event.key];
    if (!step || hasModifier(event) || !event.target.matches(".plot")) return;
    event.preventDefault();
    this.#setCursor(clamp((this.#cursor ?? last) + step, 0, last));
  }
}

// An axis ends at a round number whose half is round too.

function ceiling(value) {
  if (value <= 2) return 2;
  const power = 10 ** Math.floor(Math.log10(value));
  return [1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10].map((factor) => factor * power).find((top) => top >= value && top % 2 === 0);
}

function binaryCeiling(bytes) {
  const unit = 1024 ** binaryPower(bytes);
  return ceiling(bytes / unit) * unit;
}

function timeCeiling(milliseconds) {
  const minute = 60_000;
  const day = 1440 * minute;
  const tops = [0.5, 1, 2, 4, 6, 10, 20, 30, 40, 60, 120, 240, 360, 480, 720, 1440].map((minutes) => minutes * minute);
  return tops.find((top) => top >= milliseconds) ?? ceiling(milliseconds / day) * day;
}

// A plot is 100 units wide and high, and stretched to its box.

function drawChart({ points, cursor, from, to }, { title, control, format, top: topFor, lines }) {
  const series = lines.map((line) => ({ ...line, values: points.map((point) => (point ? line.value(point) : undefined)) }));
  const top = topFor(Math.max(0, ...series.flatMap(({ values }) => values.map((value) => value ?? 0))));
  const at = cursor ?? points.length - 1;
  const x = (i) => ((100 * i) / (points.length - 1)).toFixed(2);
  const y = (value) => (100 - (100 * value) / top).toFixed(2);
  const reading = ({ values }) => (values[at] === undefined ? "–" : format(values[at]));
  const summary = `${title}, ${to}: ${series.map((line) => `${reading(line)} ${line.name}`).join(", ")}`;

  return html("figure.card.chart", {},
    html("figcaption", {}, html("h2", {}, title), control),
    html("div.legend", {}, series.map((line) => html("span", {}, html(`i.${line.tone}`, {}), html("b", {}, reading(line)), line.name))),
    html("div.y-axis", { "aria-hidden": true }, [top, top / 2].map((value) => html("span", {}, format(value))), html("span", {}, "0")),
    html("div.plot", { tabindex: 0, role: "img", "aria-label": summary },
      svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" },
        svg("path", { class: "grid", d: "M0 0H100M0 50H100M0 100H100" }),
        series.map((line) => drawLine(line, x, y)),
        cursor !== undefined && svg("path", { class: "cursor", d: `M${x(cursor)} 0V100` })),
      series.map(({ tone, area, values }) => area && values[at] !== undefined && html(`i.dot.${tone}`, { style: `left: ${x(at)}%; top: ${y(values[at])}%` }))),
    html("div.x-axis", { "aria-hidden": true }, html("span", {}, from), html("span", {}, to)));
}

function drawLine({ tone, area, values }, x, y) {
  const runs = [];
  values.forEach((value, i) => {
    if (value === undefined) return;
    if (values[i - 1] === undefined) runs.push({ first: i, corners: [] });
    runs.at(-1).corners.push(`${x(i)} ${y(value)}`);
  });
  const outline = ({ corners }) => `M${corners.join("L")}`;
  return svg("g", { class: tone },
    area && svg("path", { class: "area", d: runs.map((run) => `${outline(run)}V100H${x(run.first)}Z`).join("") }),
    svg("path", { class: "line", d: runs.map(outline).join("") }));
}
