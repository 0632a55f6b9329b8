// The cohort tree. A scope is one of its nodes: everything, a cohort or a ClusterQueue.

import { byId, html, List, move } from "./dom.js";
import { count, shortName } from "./format.js";
import { bar, fraction } from "./meter.js";
import { go, route } from "./route.js";

const barsPerScope = 3;
const scopesPerPage = 10;

export class Tree {
  #element = byId("tree");
  #list = new List(this.#element, drawScope);
  #folded = new Set();
  #scopes = [];
  #visible = [];

  constructor() {
    this.#element.addEventListener("click", (event) => this.#click(event));
    this.#element.addEventListener("keydown", (event) => this.#key(event));
  }

  /** `scopes` are in depth-first order. */
  show(scopes = this.#scopes) {
    this.#scopes = scopes;
    const selected = route().scope;
    const hidden = new Set();
    this.#visible = [];
    scopes.forEach((scope, i) => {
      if (hidden.has(scope.parent) || this.#folded.has(scope.parent)) {
        hidden.add(scope.id);
        return;
      }
      const folds = scope.kind === "Cohort" && scopes[i + 1]?.parent === scope.id;
      this.#visible.push({ ...scope, key: scope.id, selected: scope.id === selected, expanded: folds ? !this.#folded.has(scope.id) : undefined });
    });
    this.#list.show(this.#visible);
    this.#element.setAttribute("aria-activedescendant", `scope-${selected}`);
  }

  focus() {
    this.#element.focus();
  }

  #fold(id, folded) {
    this.#folded[folded ? "add" : "delete"](id);
    this.show();
  }

  #click({ target }) {
    const id = target.closest("[data-scope]")?.dataset.scope;
    if (!id) return;
    if (target.closest(".fold")) this.#fold(id, !this.#folded.has(id));
    go({ scope: id });
  }

  #key(event) {
    const index = this.#visible.findIndex((scope) => scope.selected);
    const scope = this.#visible[index];
    const next = move(event, index, this.#visible.length, scopesPerPage);
    if (next !== undefined) this.#select(this.#visible[next].id);
    else if (event.altKey) return;
    else if (event.key === "ArrowLeft" && scope?.expanded) this.#fold(scope.id, true);
    else if (event.key === "ArrowLeft" && scope?.parent) this.#select(scope.parent);
    else if (event.key === "ArrowRight" && scope?.expanded === false) this.#fold(scope.id, false);
    else if (event.key === "ArrowRight" && scope?.expanded) this.#select(this.#visible[index + 1].id);
    else if (event.key === "Enter") byId("workloads").focus();
    else return;
    event.preventDefault();
  }

  #select(id) {
    go({ scope: id }, { replace: true });
    byId(`scope-${id}`).scrollIntoView({ block: "nearest" });
  }
}

function drawScope(scope) {
  const level = Math.max(scope.depth, 1);
  const attributes = {
    id: `scope-${scope.id}`,
    role: "treeitem",
    "aria-level": level,
    "aria-selected": scope.selected,
    "aria-expanded": scope.expanded,
    "data-scope": scope.id,
    "data-kind": scope.kind,
    style: `--indent: ${level - 1}`,
  };
  const tally = (state) => html(`b.tally.${state}${scope[state] ? "" : ".zero"}`, { role: "img", "aria-label": `${count(scope[state])} ${state}` }, count(scope[state]));
  return html("div.scope", attributes,
    html(scope.expanded === undefined ? "span.leaf" : "span.fold", {}),
    html("span.name.clip", { title: scope.name }, scope.name),
    html("span", {}, scope.kind && scope.problem && html("span.tag", { "data-tone": "warn", title: scope.problem }, "inactive")),
    tally("running"),
    tally("waiting"),
    html("span.bars", {}, scope.totals.slice(0, barsPerScope).map((meter) =>
      html("span", { title: `${meter.resource}: ${fraction(meter)}` }, bar(meter), html("small.clip", { "aria-hidden": true }, shortName(meter.resource))))));
}
