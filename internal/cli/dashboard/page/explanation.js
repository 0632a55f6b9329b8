// Why one Workload waits: the scheduler's Explanation, laid out. Its messages are whole sentences.

import { Loader } from "./api.js";
import { byId, html, show } from "./dom.js";
import { clock, count, duration, plural, requests, shortName } from "./format.js";
import { link, route } from "./route.js";

/** An explanation costs the server a copy of the scheduler's state. */
const refreshAfter = 5000;
const workloadsShown = 6;

const outcomes = {
  Admitted: { label: "Running", tone: "good" },
  Reserved: { label: "Waiting for checks", tone: "good" },
  Preempting: { label: "Making room", tone: "borrowed" },
  Waiting: { label: "Waiting", tone: "warn" },
  Never: { label: "Never, as configured", tone: "bad" },
};
const results = {
  Passes: { mark: "✓", tone: "good" },
  Later: { mark: "…", tone: "warn" },
  Never: { mark: "✕", tone: "bad" },
};
const stages = { TenantQuota: "Tenant quota", NodeFit: "Node fit" };

export class Explanation {
  #panel = byId("explanation");
  #loader = new Loader("explanation", (result) => this.#receive(result));
  #workload = "";
  #answer;
  /** Infinity while a request is out. */
  #refreshAt = 0;

  constructor() {
    this.#panel.addEventListener("click", ({ target }) => target.matches(".copy") && copy(target));
  }

  show() {
    const { workload } = route();
    const [namespace, name] = workload.split("/");
    this.#panel.hidden = workload === "";
    if (workload !== this.#workload) {
      this.#workload = workload;
      this.#answer = undefined;
      this.#refreshAt = 0;
      // The link that was followed is about to go, and would take the focus with it.
      if (byId("answer").contains(document.activeElement)) this.#panel.focus();
      show(byId("explained-namespace"), namespace);
      show(byId("explained"), name);
      show(byId("answer"), html("p.quiet", {}, "Asking the scheduler…"));
    }
    if (workload === "" || performance.now() < this.#refreshAt) return;
    this.#refreshAt = Infinity;
    this.#loader.load({ workload });
  }

  #receive({ parameters, data, error }) {
    if (parameters.workload !== this.#workload) return;
    this.#refreshAt = performance.now() + refreshAfter;
    this.#answer = data ?? (error.status === 404 ? undefined : this.#answer);
    show(byId("answer"), html("div", { role: "status" }, error && drawError(error, this.#answer)), this.#answer && drawAnswer(this.#answer));
  }
}

async function copy(button) {
  await navigator.clipboard.writeText(button.previousSibling.textContent);
  show(button, "Copied");
}

function drawError(error, earlier) {
  const title = error.status === 404 ? "This Workload is gone" : earlier ? "This answer may be out of date" : "No answer yet";
  const detail = error.status ? error.message : "The dashboard process does not answer.";
  return html("div.notice", { "data-tone": "warn" }, html("h3", {}, title), html("p", {}, detail));
}

const section = (title, ...content) => html("section", {}, html("h3.eyebrow", {}, title), content);

function drawAnswer({ outlook, message, commands }) {
  const { estimate, remedies, verdicts, holders, victims, preemption, assignments, notes } = outlook;
  return [
    drawSummary(outlook),
    message && section("Its status says", html("p.message", {}, message)),
    estimate && section("Estimated start",
      estimate.start && html("p.start", {}, fromNow(estimate.start), html("small", {}, clock(Date.parse(estimate.start)))),
      html("p", {}, estimate.message),
      drawWorkloads(estimate.undeclared)),
    verdicts && section("Stages", html("ul.verdicts", {}, verdicts.map(drawVerdict))),
    remedies && section("What would start it now", remedies.map((remedy, i) => drawRemedy(remedy, commands[i]))),
    victims && section("Evicted to make room", drawWorkloads(victims)),
    holders && section("Who holds what it needs", drawWorkloads(holders)),
    preemption && section("Preemption", html("p", {}, preemption)),
    assignments && section("Where", assignments.map(drawAssignment)),
    notes && section("Notes", notes.map((note) => html("p.quiet", {}, note))),
  ];
}

function fromNow(time) {
  const left = Date.parse(time) - Date.now();
  const minute = 60_000;
  return left < 1000 ? "any moment now" : `in ${duration(left < 2 * minute ? left : left - (left % minute))}`;
}

function drawSummary({ outcome, message, position, waiting, clusterQueue, localQueue, priority }) {
  const { label, tone } = outcomes[outcome] ?? { label: outcome };
  const fact = (name, ...value) => html("div", {}, html("dt", {}, name), html("dd.clip", {}, value));
  return html("section", {},
    html("p", {}, html("span.pill", { "data-tone": tone }, label)),
    html("p.headline", { role: "status" }, message),
    html("dl.facts", {},
      position && fact("Place", `${count(position)} of ${count(waiting)}`),
      fact("Queue", clusterQueue ? html("a", { href: link({ scope: `queue/${clusterQueue}` }) }, clusterQueue) : (localQueue ?? "–")),
      fact("Priority", count(priority))));
}

function drawVerdict({ stage, subject, podSet, flavor, result, message, resources }) {
  const { mark, tone } = results[result] ?? { mark: "?" };
  const about = [subject, flavor && `on ${flavor}`, podSet && podSet !== "main" && `for ${podSet}`].filter(Boolean).join(" ");
  return html("li", { "data-tone": tone },
    html("span.mark", { role: "img", "aria-label": result, title: result }, mark),
    html("div", {},
      html("p", {}, html("strong", {}, stages[stage] ?? stage), " ", html("span.quiet", {}, about)),
      html("p", {}, message),
      resources && result !== "Passes" && drawFits(resources)));
}

const drawFits = (resources) => html("table.fits", {},
  html("tr", {}, ["", "needs", "free", "used", "quota", "at most"].map((title) => html("th", { scope: "col" }, title))),
  resources.map(({ name, requested, available, used, quota, capacity }) => html("tr", {},
    html("th", { scope: "row", title: name }, shortName(name)),
    [requested, available, used, quota, capacity].map((quantity) => html("td", {}, quantity)))));

const drawRemedy = ({ message, ends, victims }, commands) => html("div.remedy", {},
  html("p", {}, message),
  drawWorkloads(ends),
  victims && [html("p.quiet", {}, "That evicts:"), drawWorkloads(victims)],
  commands.length > 0 && html("div.commands", {},
    html("code.command", { tabindex: 0 }, commands.join("\n")),
    html("button.copy", { "aria-label": "Copy the command" }, "Copy")));

const drawUsage = (usage) => requests(Object.entries(usage ?? {}));

function drawWorkloads(workloads) {
  if (!workloads) return undefined;
  const shown = (workloads.items ?? []).slice(0, workloadsShown);
  return html("ul.others", {},
    shown.map(({ namespace, name, usage, endsBy, message }) => html("li", {},
      name ? html("a.clip", { href: link({ workload: `${namespace}/${name}` }) }, `${namespace}/${name}`) : html("span", {}, "In another namespace"),
      html("small", {}, endsBy && `ends ${fromNow(endsBy)}`),
      html("small", {}, [drawUsage(usage), message].filter(Boolean).join(" — ")))),
    workloads.total > shown.length && html("li.quiet", {}, `and ${count(workloads.total - shown.length)} more`));
}

function drawAssignment({ podSet, count: pods, flavors, usage }) {
  const names = [...new Set(Object.values(flavors ?? {}))];
  return html("p", {}, html("strong", {}, podSet), `: ${plural(pods, "pod")}`, names.length > 0 && ` on ${names.join(" and ")}`, html("br", {}), html("small", {}, drawUsage(usage)));
}
