// The view, kept in the URL after its `#`, so that Back, reload and links work.

class Address {
  constructor(app) {
    this.app = app;
    this.restore();
    if (location.protocol === "about:") return; // In a notebook's frame, the page has no URL.
    // These come to the document last, when the views have acted on them.
    for (const event of ["click", "change", "input", "keydown"])
      document.addEventListener(event, () => this.record(event === "input"));
    window.addEventListener("popstate", () => this.restore());
  }

  text() {
    const { view, views } = this.app;
    const state = Object.entries({ view, ...views[view].state() });
    return `#${new URLSearchParams(state.filter(([, value]) => value != null && value !== ""))}`;
  }

  /** A search is one step of the history, however many letters it has. */
  record(isTyping) {
    const text = this.text();
    if (text === this.shown) return;
    history[isTyping && this.wasTyping ? "replaceState" : "pushState"](null, "", text);
    [this.shown, this.wasTyping] = [text, isTyping];
  }

  /** Whatever the page does not have is left at its default. */
  restore() {
    const { views, steps } = this.app;
    const state = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
    const first = steps.at(-1).error ? "passes" : "graph";
    this.app.details.form = state.form ?? "te";
    this.app.showView(Object.hasOwn(views, state.view) ? state.view : first, state);
    [this.shown, this.wasTyping] = [this.text(), false];
  }
}

/** The item whose number the URL gives. */
const numbered = (items, text) => (/^\d+$/.test(text) ? items[text] : undefined);
