// What is being looked at lives in the address, so that Back, reload and bookmarks work.

const defaults = { scope: "all", state: "waiting", search: "", workload: "", range: "1h" };
const choices = { state: ["waiting", "running"], range: ["5m", "1h", "24h"] };

export function route() {
  const fragment = new URLSearchParams(location.hash.slice(1));
  const read = (name) => {
    const value = fragment.get(name);
    return value && (choices[name]?.includes(value) ?? true) ? value : defaults[name];
  };
  return Object.fromEntries(Object.keys(defaults).map((name) => [name, read(name)]));
}

/** The address of this view with some changes. */
export function link(changes) {
  const entries = Object.entries({ ...route(), ...changes }).filter(([name, value]) => value !== defaults[name]);
  return `#${new URLSearchParams(entries)}`.replaceAll("%2F", "/");
}

/** With `replace`, Back skips the step: for typing, and for moving with the arrow keys. */
export function go(changes, { replace = false } = {}) {
  const address = link(changes);
  if (address === link({})) return;
  history[replace ? "replaceState" : "pushState"](null, "", address);
  dispatchEvent(new Event("hashchange"));
}
