// Tenant quotas: limits over several namespaces.

import { byId, html, List } from "./dom.js";
import { plural } from "./format.js";
import { bar, fraction } from "./meter.js";

export class Tenants {
  #list = new List(byId("tenants"), (tenant) => (tenant.key ? drawTenant(tenant) : drawNone()));

  show(tenants) {
    this.#list.show(tenants.length > 0 ? tenants.map((tenant) => ({ ...tenant, key: tenant.name })) : [{ key: "" }]);
  }
}

const drawNone = () => html("p.quiet.hint", {}, "None to show. A ClusterResourceQuota sets one limit over all the namespaces of a team.");

function drawTenant({ name, namespaces, limits }) {
  return html("section.tenant", {},
    html("h3", {}, html("span.clip", { title: name }, name), html("small", {}, plural(namespaces, "namespace"))),
    limits.map((limit) => html(limit.used >= limit.nominal ? "div.limit.full" : "div.limit", {},
      html("span.clip", { title: limit.resource }, limit.resource),
      html("span.number", {}, fraction(limit)),
      bar(limit))));
}
