// Joins the parts. Each is shown again when the overview or the address changes, and fetches what else it needs.

import { adoptToken } from "./api.js";
import { follow } from "./connection.js";
import { byId, hasModifier, html, show } from "./dom.js";
import { Explanation } from "./explanation.js";
import { NodeGroups } from "./groups.js";
import { go } from "./route.js";
import { Scope } from "./scope.js";
import { Tenants } from "./tenants.js";
import { Tree } from "./tree.js";
import { Workloads } from "./workloads.js";

const tree = new Tree();
const tenants = new Tenants();
const nodeGroups = new NodeGroups();
const scope = new Scope();
const workloads = new Workloads();
const explanation = new Explanation();
let overview;

function render() {
  if (!overview) return;
  // The first scope is always there: it is the sum of the others.
  const isEmpty = overview.scopes.length === 1 && overview.tenants.length === 0 && !overview.nodeGroups;
  document.body.dataset.view = isEmpty ? "empty" : "app";
  if (isEmpty) {
    show(byId("welcome"), drawWelcome(overview.notes));
    return;
  }
  tree.show(overview.scopes);
  tenants.show(overview.tenants);
  nodeGroups.show(overview.nodeGroups);
  scope.show(overview);
  workloads.show(overview);
  explanation.show();
}

const drawWelcome = (notes) => [
  html("h1", {}, "No queues yet"),
  html("p", {}, "They appear here as soon as they exist."),
  notes.map((note) => html("p.notice", {}, note)),
  html("div.ways", {},
    drawWay("On one machine", "Restart the server with a queue for its CPUs, memory and GPUs.", "sluice serve --local-queue"),
    drawWay("In a cluster", "Make flavors and queues that match its Nodes.", "sluice init | kubectl apply -f -")),
];

const drawWay = (title, text, command) => html("section.card", {}, html("h2", {}, title), html("p", {}, text), html("code.command", {}, command));

const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

/** Switching back to what the system has follows the system again. */
function switchTheme() {
  if (localStorage.getItem("theme")) localStorage.removeItem("theme");
  else localStorage.setItem("theme", systemIsDark.matches ? "light" : "dark");
  applyTheme();
}

function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem("theme") ?? "";
}

function goToWorkloads(state) {
  go({ state });
  workloads.focus();
}

function closeExplanation() {
  if (byId("explanation").hidden) return;
  go({ workload: "" });
  workloads.focus();
}

const shortcuts = {
  q: () => tree.focus(),
  w: () => goToWorkloads("waiting"),
  r: () => goToWorkloads("running"),
  t: switchTheme,
  "/": () => byId("search").select(),
  "?": () => byId("keys").togglePopover(),
  escape: closeExplanation,
};

addEventListener("keydown", (event) => {
  const shortcut = shortcuts[event.key.toLowerCase()];
  const isTyping = event.target.matches("input, select");
  const closesHelp = event.key === "Escape" && byId("keys").matches(":popover-open");
  if (!shortcut || isTyping || closesHelp || hasModifier(event)) return;
  event.preventDefault();
  shortcut();
});
addEventListener("hashchange", () => {
  adoptToken();
  render();
});
byId("theme").addEventListener("click", switchTheme);
byId("close").addEventListener("click", closeExplanation);

adoptToken();
applyTheme();
follow((latest) => {
  overview = latest;
  render();
});
