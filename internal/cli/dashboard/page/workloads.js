// The list of Workloads. It may have any length: only the rows in view are drawn, and only those near them are fetched.

import { Loader } from "./api.js";
import { byId, clamp, html, List, move, press, show } from "./dom.js";
import { amount, clock, count, duration, requests } from "./format.js";
import { go, link, route } from "./route.js";

/** In pixels, for the heading too. */
const rowHeight = 36;
/** Rows above and below the view: those that are drawn, and those that are fetched. */
const drawnMargin = 6;
const fetchedMargin = 60;

const columns = {
  waiting: { place: "#", name: "Workload", queue: "Queue", priority: "Priority", requests: "Requests", age: "Waiting", reason: "Why" },
  running: { place: "", name: "Workload", queue: "Queue", priority: "Priority", requests: "Requests", age: "Running", reason: "Status" },
};

/** The tones of those that have no place in a line. */
const dots = { Running: "running", Reserved: "borrowed", Stopping: "waiting" };

const nameOf = (workload) => `${workload.namespace}/${workload.name}`;

export class Workloads {
  #grid = byId("workloads");
  #list = new List(byId("rows"), drawRow);
  #loader = new Loader("workloads", (result) => this.#receive(result));
  /** Which list is wanted, and the part of a list that is here. */
  #query = {};
  #page = { query: {}, total: 0, offset: 0, workloads: [] };
  /** Its counts include Workloads that the user may not read. */
  #scope;
  #cursor = 0;
  /** The cursor has moved, and the open explanation is to follow once that row is here. */
  #following = false;

  constructor() {
    this.#grid.style.setProperty("--row-height", `${rowHeight}px`);
    this.#grid.addEventListener("scroll", () => this.#scrolled(), { passive: true });
    new ResizeObserver(() => this.#scrolled()).observe(this.#grid);
    this.#grid.addEventListener("click", (event) => this.#click(event));
    this.#grid.addEventListener("keydown", (event) => this.#key(event));
    byId("states").addEventListener("click", ({ target }) => target.closest("button") && go({ state: target.closest("button").value }));
    byId("search").addEventListener("input", ({ target }) => go({ search: target.value }, { replace: true }));
    byId("search").addEventListener("keydown", (event) => {
      if (!["Enter", "ArrowDown"].includes(event.key)) return;
      event.preventDefault();
      this.focus();
    });
  }

  show({ scopes }) {
    const { scope, state, search } = route();
    const counts = scopes.find(({ id }) => id === scope);
    if (!counts) return;
    this.#scope = counts;
    press(byId("states"), state);
    for (const button of byId("states").children) show(button.lastChild, count(counts[button.value]));
    if (byId("search").value !== search) byId("search").value = search;
    if (!sameList(this.#query, { scope, state, search })) {
      this.#query = { scope, state, search };
      this.#cursor = 0;
      this.#following = false;
      this.#grid.scrollTop = 0;
    }
    this.#fetch();
    this.#draw();
  }

  focus() {
    this.#grid.focus();
  }

  /** The rows in view, and `margin` more on each side. */
  #rows(margin) {
    const first = Math.max(Math.floor(this.#grid.scrollTop / rowHeight) - margin, 0);
    return { first, end: Math.ceil((this.#grid.scrollTop + this.#grid.clientHeight) / rowHeight) + margin };
  }

  #at(index) {
    return this.#page.workloads[index - this.#page.offset];
  }

  #fetch() {
    const { first, end } = this.#rows(fetchedMargin);
    this.#loader.load({ ...this.#query, offset: first, limit: end - first });
  }

  #scrolled() {
    const { first, end } = this.#rows(fetchedMargin / 2);
    const { total } = this.#page;
    if (total > 0 && !(this.#at(first) && this.#at(Math.min(end, total) - 1))) this.#fetch();
    this.#draw();
  }

  #receive({ parameters, data }) {
    if (!data || !sameList(parameters, this.#query)) return;
    // The cursor stays with its Workload while the queue moves up, so that Enter explains the one that was meant.
    const isInUse = this.#grid.matches(":focus") || route().workload !== "";
    const under = isInUse && sameList(parameters, this.#page.query) && this.#at(this.#cursor);
    const moved = under ? data.workloads.findIndex((workload) => nameOf(workload) === nameOf(under)) : -1;
    this.#cursor = clamp(moved < 0 ? this.#cursor : parameters.offset + moved, 0, data.total - 1);
    this.#page = { ...data, query: parameters, offset: parameters.offset };
    this.#draw();
    this.#follow();
  }

  #draw() {
    const { query, total, now } = this.#page;
    if (!query.state) return;
    const { first, end } = this.#rows(drawnMargin);
    const explained = route().workload;
    const rows = [];
    for (let index = first; index < Math.min(end, total); index++) {
      const workload = this.#at(index);
      rows.push({
        key: index,
        workload,
        age: workload && duration(now - workload.since),
        isCursor: index === this.#cursor,
        isExplained: Boolean(workload) && nameOf(workload) === explained,
      });
    }
    this.#list.show(rows);
    byId("rows").style.transform = `translateY(${first * rowHeight}px)`;
    byId("extent").style.height = `${total * rowHeight}px`;
    this.#grid.setAttribute("aria-rowcount", total + 1);
    this.#grid.setAttribute("aria-activedescendant", `row-${this.#cursor}`);
    show(byId("columns"), Object.entries(columns[query.state]).map(([name, title]) => html(`span.${name}`, { role: "columnheader" }, title)));
    show(byId("matches"), query.search && `${count(total)} found`);
    show(byId("no-workloads"), total === 0 && drawNone(query, this.#scope));
  }

  #click({ target }) {
    const index = target.closest("[data-index]")?.dataset.index;
    if (index === undefined) return;
    this.#cursor = Number(index);
    this.#explain();
  }

  #key(event) {
    const page = Math.max(Math.floor(this.#grid.clientHeight / rowHeight) - 2, 1);
    const next = move(event, this.#cursor, this.#page.total, page);
    if (next !== undefined) this.#moveTo(next);
    else if (event.key === "Enter" || event.key === " ") this.#explain();
    else return;
    event.preventDefault();
  }

  #moveTo(index) {
    this.#cursor = index;
    const top = index * rowHeight;
    this.#grid.scrollTop = clamp(this.#grid.scrollTop, top + 2 * rowHeight - this.#grid.clientHeight, top);
    this.#following = route().workload !== "";
    this.#scrolled();
    this.#follow();
  }

  #follow() {
    if (!this.#following || !this.#at(this.#cursor)) return;
    this.#following = false;
    if (route().workload) this.#explain();
  }

  #explain() {
    const workload = this.#at(this.#cursor);
    if (workload) go({ workload: nameOf(workload) }, { replace: route().workload !== "" });
  }
}

const sameList = (a, b) => a.scope === b.scope && a.state === b.state && a.search === b.search;

function drawRow({ key: index, workload, age, isCursor, isExplained }) {
  const attributes = { id: `row-${index}`, role: "row", "aria-rowindex": index + 2, "aria-selected": isExplained, "data-index": index };
  const row = isCursor ? "div.row.cursor" : "div.row";
  if (!workload) return html(`${row}.pending`, attributes);
  const cell = (name, title, ...content) => html(`span.clip.${name}`, { role: "gridcell", title }, content);
  const amounts = workload.requests.map(({ resource, value }) => [resource, amount(resource, value)]);
  return html(row, attributes,
    cell("place", undefined, workload.position ? count(workload.position) : html(`i.${dots[workload.state] ?? "nominal"}`, { title: workload.state })),
    cell("name", nameOf(workload), html("span.quiet", {}, workload.namespace, "/"), workload.name),
    cell("queue", `Through the LocalQueue ${workload.localQueue}`, workload.clusterQueue || "–"),
    cell("priority", undefined, count(workload.priority)),
    cell("requests", amounts.map((pair) => pair.join(": ")).join("\n"), requests(amounts)),
    cell("age", `Since ${clock(workload.since)}`, age),
    cell("reason", workload.message, workload.reason || (workload.flavors && `on ${workload.flavors.join(", ")}`)));
}

function drawNone({ state, search }, scope) {
  const say = (title, ...text) => [html("h3", {}, title), html("p", {}, text)];
  if (search) return say("Nothing matches", `No ${state} Workload here has “${search}” in its name, namespace, queue or reason.`);
  if (scope[state] > 0) return say("None to show", `The ${state} Workloads here are in other namespaces.`);
  if (state === "running") return say("Nothing is running", "Try ", html("code", {}, "sluice run -- sleep 60"), ", or submit a Job to a queue.");
  return say("Nothing is waiting", "Work that has to wait appears here, with its place and the reason. ",
    scope.running > 0 && html("a", { href: link({ state: "running" }) }, "See what is running"));
}
