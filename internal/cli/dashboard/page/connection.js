// Follows the overview, and says so when it cannot.

import { get, Refusal } from "./api.js";
import { byId, html, show } from "./dom.js";
import { clock } from "./format.js";

const retryAfter = 1000;

const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** Calls `receive` with each new overview, for as long as the page is open. */
export async function follow(receive) {
  let last;
  let after = "";
  for (;;) {
    // A browser has six connections for all tabs of one origin, so a hidden tab must not hold one.
    while (document.hidden) await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
    try {
      last = await get("overview", { after });
    } catch (error) {
      after = "";
      report(error instanceof Refusal && error.status === 401 ? lockedOut(last) : processAway(), last);
      await pause(retryAfter);
      continue;
    }
    after = last.version;
    report(troubleOf(last), last);
    if (last.asOf) receive(last);
  }
}

const command = (text) => html("code", {}, text);

const processAway = () => ({
  label: "Disconnected",
  title: "The dashboard process does not answer",
  advice: ["This page keeps trying. If the process has ended, run ", command("sluice dashboard"), " and open the link that it prints."],
});

const lockedOut = (last) => ({
  label: "Locked",
  title: last ? "The dashboard has restarted" : "This page needs its link",
  advice: ["Open the whole link that ", command("sluice dashboard"), " printed. It holds a token, which is new at each start."],
});

function troubleOf(overview) {
  if (overview.problem) {
    return {
      label: "Reconnecting",
      title: "Cannot read from the server",
      advice: ["This page carries on by itself when ", command(overview.server), " is back."],
      detail: overview.problem,
    };
  }
  if (!overview.asOf) return { label: "Loading", title: "Reading the queues", advice: ["From ", command(overview.server), "."] };
  return undefined;
}

function report(trouble, overview) {
  show(byId("server"), overview?.server, overview?.namespace && ` · Workloads of ${overview.namespace}`);
  show(byId("pulse"), trouble?.label ?? "Live");
  byId("pulse").dataset.tone = trouble ? "warn" : "good";
  document.body.toggleAttribute("data-stale", Boolean(trouble));

  const hasData = ["app", "empty"].includes(document.body.dataset.view);
  const detail = trouble?.detail && html("p.detail", {}, trouble.detail);
  const age = overview?.asOf ? ` What you see is from ${clock(overview.asOf)}.` : "";
  show(byId("banner"), trouble && hasData && [html("p", {}, html("strong", {}, trouble.title, ". "), trouble.advice, age), detail]);
  if (trouble && !hasData) show(byId("welcome"), html("h1", {}, trouble.title), html("p", {}, trouble.advice), detail);
}
