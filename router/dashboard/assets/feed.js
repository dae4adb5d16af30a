// Polls one address, and keeps its last answer through failures.

// Longer than the router gives a page.
const PATIENCE_MS = 15_000;

export class Feed {
  data = null;
  failure = null;
  #request = null;
  #timer = 0;
  #running = false;

  // `parameters` gives the query, or null while nothing is wanted.
  constructor(path, periodMs, parameters, onChange) {
    Object.assign(this, { path, periodMs, parameters, onChange });
  }

  run(running) {
    this.#running = running;
    if (running) this.refresh();
    else this.#cancel();
  }

  // Asks now, even while paused. An answer to an earlier query is dropped.
  async refresh() {
    this.#cancel();
    const parameters = this.parameters();
    if (!parameters) return;
    const request = (this.#request = new AbortController());
    const outcome = await this.#ask(parameters, request.signal);
    if (request.signal.aborted) return;
    Object.assign(this, outcome);
    if (this.#running) this.#timer = setTimeout(() => this.refresh(), this.periodMs);
    this.onChange();
  }

  #cancel() {
    clearTimeout(this.#timer);
    this.#request?.abort();
  }

  async #ask(parameters, cancelled) {
    // fetch() refuses an address with a password in it, as the page's own may have.
    const url = new URL(this.path, location.origin + location.pathname);
    url.search = new URLSearchParams(parameters);
    try {
      const signal = AbortSignal.any([cancelled, AbortSignal.timeout(PATIENCE_MS)]);
      const response = await fetch(url, { signal });
      if (response.ok) return { data: await response.json(), failure: null };
      return { failure: (await response.text()).trim() };
    } catch {
      return { failure: "The router does not answer" };
    }
  }
}
