// The heading, the quota and the charts of the selected scope.

import { Loader } from "./api.js";
import { Charts } from "./charts.js";
import { byId, html, press, show } from "./dom.js";
import { amount, shortName } from "./format.js";
import { bar, fraction, over } from "./meter.js";
import { go, link, route } from "./route.js";

export class Scope {
  #charts = new Charts();
  #loader = new Loader("scope", ({ parameters, data }) => {
    if (!data || parameters.scope !== route().scope) return;
    const flavors = [...Map.groupBy(data.quotas, (quota) => quota.flavor)];
    byId("quotas").style.setProperty("--columns", Math.max(1, ...flavors.map(([, quotas]) => quotas.length)));
    show(byId("quotas"), flavors.map(drawFlavor));
    this.#charts.show(data.history);
  });

  constructor() {
    byId("range").addEventListener("click", ({ target }) => target.value && go({ range: target.value }, { replace: true }));
  }

  show({ scopes, notes }) {
    const { scope: id, range } = route();
    const scope = scopes.find((scope) => scope.id === id);
    press(byId("range"), range);
    show(byId("scope"), scope ? drawHeading(scope, scopes) : drawMissing(id), notes.map((note) => html("p.notice", {}, note)));
    document.title = scope?.waiting ? `(${scope.waiting}) ${scope.name} · Sluice` : `${scope?.name ?? id} · Sluice`;
    document.body.toggleAttribute("data-no-scope", !scope);
    if (scope) this.#loader.load({ scope: id, range });
  }
}

function drawHeading(scope, scopes) {
  const parentOf = ({ parent }) => scopes.find(({ id }) => id === parent);
  const above = [];
  for (let cohort = parentOf(scope); cohort?.kind === "Cohort"; cohort = parentOf(cohort)) above.unshift(cohort);
  return [
    html("div.title", {},
      above.map(({ id, name }) => [html("a", { href: link({ scope: id }) }, name), html("span.quiet", {}, "/")]),
      html("h1", {}, scope.name),
      [scope.kind, scope.facts].flat().filter(Boolean).map((fact) => html("span.tag", {}, fact))),
    scope.problem && html("p.notice", { "data-tone": "warn" }, scope.problem),
  ];
}

const drawMissing = (id) => [
  html("div.title", {}, html("h1", {}, "Not here")),
  html("p.notice", {}, "There is no ", html("code", {}, id), " now. ", html("a", { href: link({ scope: "all" }) }, "See all queues")),
];

const drawFlavor = ([flavor, quotas]) => html("div.flavor", {},
  html("h2.clip", { title: `The flavor ${flavor}` }, flavor),
  html("div.meters", {}, quotas.map(drawQuota)));

function drawQuota(quota) {
  const { resource, borrowed, borrowingLimit } = quota;
  const excess = (value, tone, word) => value > 0 &&
    html("span.tag", { "data-tone": tone, title: `${amount(resource, value)} ${word}` }, amount(resource, value), html("span.word", {}, ` ${word}`));
  return html("div.meter", { title: borrowingLimit === undefined ? resource : `${resource}: may borrow ${amount(resource, borrowingLimit)}` },
    html("span.clip.quiet", {}, shortName(resource)),
    html("span", {}, excess(borrowed, "borrowed", "borrowed"), excess(over(quota), "bad", "over")),
    html("span.number", {}, fraction(quota)),
    bar(quota));
}
