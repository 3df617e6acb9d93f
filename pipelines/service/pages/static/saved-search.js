// A search as the service has it, and the marks that have yet to reach it.
const UNREACHABLE = "The service cannot be reached.";

export async function ask(path, body) {
  const headers = { "Content-Type": "application/json" };
  // With keepalive, a request outlives the page that sent it.
  const post = body && { method: "POST", headers, body: JSON.stringify(body), keepalive: true };
  // Not a relative URL: fetch refuses one on a page that was opened as http://name:token@host.
  const url = new URL(path, location.origin + location.pathname);
  const response = await fetch(url, post).catch(() => null);
  const answer = await response?.json().catch(() => null);
  if (response?.ok && answer) return answer;
  const detail = answer?.detail?.[0]?.msg ?? answer?.detail;
  const failed = response?.status >= 400 ? `The service failed, with status ${response.status}.` : UNREACHABLE;
  throw Object.assign(new Error(detail ?? failed), { isRefusal: response?.status < 500 && Boolean(detail) });
}

const searches = (dataset) => `datasets/${encodeURIComponent(dataset)}/searches`;

export class SavedSearch {
  #unsaved = new Map(); // by item id: true, false, or null to take a mark back
  #queue = Promise.resolve();

  constructor(dataset, state) {
    Object.assign(this, { dataset, state, path: `${searches(dataset)}/${state.search_id}` });
  }

  static async start(dataset, body) {
    return new SavedSearch(dataset, await ask(searches(dataset), body));
  }

  static async open(dataset, id) {
    return new SavedSearch(dataset, await ask(`${searches(dataset)}/${encodeURIComponent(id)}`));
  }

  get isSaved() {
    return !this.#unsaved.size;
  }

  get marks() {
    return new Map([...Object.entries(this.state.marks), ...this.#unsaved]);
  }

  mark(itemId, liked) {
    this.#unsaved.set(itemId, liked);
  }

  // Stores the marks, and learns what another tab has done.
  sync() {
    return this.#inTurn(() => (this.isSaved ? this.#reload() : this.sendMarks()));
  }

  // Ends `round`, unless another tab or a request whose reply was lost has done so.
  next(round) {
    return this.#inTurn(async () => {
      await this.sendMarks();
      try {
        if (this.state.round === round) this.state = await ask(`${this.path}/answers`, { round });
      } catch (error) {
        await this.#reload().catch(() => {});
        if (this.state.round === round) throw error;
      }
    });
  }

  async sendMarks() {
    if (this.isSaved) return;
    const sent = [...this.#unsaved];
    const those = (value) => sent.filter(([, liked]) => liked === value).map(([itemId]) => itemId);
    const settle = () => sent.forEach(([id, liked]) => this.#unsaved.get(id) === liked && this.#unsaved.delete(id));
    try {
      this.state = await ask(`${this.path}/marks`, { liked: those(true), disliked: those(false), cleared: those(null) });
      settle();
    } catch (error) {
      if (error.isRefusal) settle(); // sending them again would not help
      throw error;
    }
  }

  async #reload() {
    this.state = await ask(this.path);
  }

  // One request at a time, so that marks arrive in order and no old reply replaces a new one.
  #inTurn(work) {
    const done = this.#queue.then(work);
    this.#queue = done.catch(() => {});
    return done;
  }
}
