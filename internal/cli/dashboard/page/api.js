// Requests to the `sluice dashboard` process.
//
// Its token comes in the link's fragment, which browsers never send, and is kept in localStorage, which belongs to
// this port alone. A cookie would go to every server on the same host.

const patience = 20_000;

/** Moves a token from the address bar to storage, where this port's other tabs find it too. */
export function adoptToken() {
  const fragment = new URLSearchParams(location.hash.slice(1));
  if (!fragment.has("token")) return;
  localStorage.setItem("token", fragment.get("token"));
  fragment.delete("token");
  history.replaceState(null, "", `#${fragment}`);
}

/** The process answered, and not with what was asked for. */
export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export async function get(path, parameters, signal) {
  const response = await fetch(`api/${path}?${new URLSearchParams(parameters)}`, {
    headers: { Authorization: `Bearer ${encodeURIComponent(localStorage.getItem("token"))}` },
    credentials: "omit",
    signal: AbortSignal.any([AbortSignal.timeout(patience), signal].filter(Boolean)),
  });
  if (!response.ok) throw new Refusal(response.status, (await response.text()).trim());
  return response.json();
}

/** One request at a time to one path. Those asked for meanwhile become one, with the last parameters. */
export class Loader {
  #path;
  #receive;
  #next;
  #busy = false;

  /** `receive` gets {parameters, data} or {parameters, error}. */
  constructor(path, receive) {
    this.#path = path;
    this.#receive = receive;
  }

  async load(parameters) {
    this.#next = parameters;
    if (this.#busy) return;
    this.#busy = true;
    this.#next = undefined;
    const result = await get(this.#path, parameters).then((data) => ({ data }), (error) => ({ error }));
    this.#busy = false;
    if (this.#next) this.load(this.#next);
    this.#receive({ parameters, ...result });
  }
}
