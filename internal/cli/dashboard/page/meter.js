// Bars for an amount that is used out of an amount that is given: {resource, used, nominal, borrowed}.

import { html } from "./dom.js";
import { amount } from "./format.js";

/** A unit that both have is written once: "448 / 384Gi". */
export const fraction = ({ resource, used, nominal }) =>
  `${amount(resource, used)} / ${amount(resource, nominal)}`.replace(/([A-Z]i)( \/ .*\1)$/, "$2");

/** What is used beyond the nominal amount without being borrowed, as after a quota has been lowered. */
export const over = ({ used, nominal, borrowed = 0 }) => Math.max(Math.round((used - borrowed - nominal) * 1000) / 1000, 0);

export function bar(meter) {
  const { resource, used, nominal, borrowed = 0 } = meter;
  const part = (name, value) => html(`span.${name}`, { style: `width: ${value && (100 * value) / Math.max(used, nominal)}%` });
  return html("span.bar", { role: "img", "aria-label": `${resource}: ${fraction(meter)}` },
    part("own", used - borrowed - over(meter)), part("borrowed", borrowed), part("over", over(meter)));
}

/** How much of the nominal amount is used: 1 is all of it. */
export const load = ({ used, nominal }) => (used === 0 ? 0 : used / nominal);
