// Node groups: what the autoscaler grows and shrinks. A server without any shows no section.

import { byId, html, List } from "./dom.js";
import { bar } from "./meter.js";

export class NodeGroups {
  #list = new List(byId("groups"), drawGroup);

  show(groups = []) {
    byId("groups-section").hidden = groups.length === 0;
    this.#list.show(groups.map((group) => ({ ...group, key: group.name })));
  }
}

function drawGroup({ name, minSize, maxSize, targetSize, readyNodes, message, stuck }) {
  return html("section.tenant", {},
    html("h3", {}, html("span.clip", { title: name }, name), html("small", {}, `${minSize} to ${maxSize} nodes`)),
    html(targetSize >= maxSize ? "div.limit.full" : "div.limit", {},
      html("span.clip", {}, "ready"),
      html("span.number", {}, `${readyNodes} / ${maxSize}`),
      bar({ resource: "nodes", used: readyNodes, nominal: maxSize })),
    message && html("p.notice", { "data-tone": stuck ? "warn" : null }, message));
}
