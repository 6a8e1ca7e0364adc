// Unpacking the data, and joining the views.

class App {
  constructor(data) {
    Object.assign(this, data);
    this.link();
    this.figures = figuresOf(this.kernels);
    this.details = new Details(this);
    this.views = {
      graph: new GraphView(this),
      passes: new PassesView(this),
      kernels: new KernelsView(this),
    };

    document.title = `${this.title} · braze view`;
    show(byId("title"), this.title);
    show(byId("facts"), this.facts().filter(Boolean).join(" · "));
    show(byId("error"), this.error);
    byId("error").hidden = !this.error;
    for (const tab of document.querySelectorAll("[data-view]")) {
      tab.addEventListener("click", () => this.showView(tab.dataset.view));
    }
    byId("theme").addEventListener("click", switchTheme);
    document.addEventListener("keydown", (event) => this.onKey(event));
    this.address = new Address(this);
  }

  /** The calls belong to the last graph that was drawn. */
  link() {
    this.steps.forEach((step, number) => (step.number = number));
    const graphs = this.steps.map((step) => step.graph).filter(Boolean);
    graphs.forEach(linkGraph);
    this.removed = this.removed.map(([source, removedBy]) => ({
      kind: "removed",
      label: removedBy ? "removed" : "not needed",
      note: `by ${removedBy ? this.steps[removedBy].name : "the importer"}`,
      source,
      sources: [source],
      removedBy,
    }));
    const kernels = new Map(
      this.kernels.map((kernel) => [kernel.name, Object.assign(kernel, { calls: [] })]),
    );
    for (const call of this.calls) {
      Object.assign(call, {
        kernel: kernels.get(call.kernel),
        node: graphs.at(-1).nodes[call.node],
      });
      call.kernel.calls.push(call);
      // Packing a group's weights, in @init, is not a part of the group.
      if (call.node?.root.label === call.function) call.node.calls.push(call);
    }
    for (const kernel of this.kernels) {
      if (!kernel.calls.some((call) => "seconds" in call)) continue;
      kernel.seconds = total(kernel.calls, (call) => call.seconds);
      kernel.runs = total(kernel.calls, (call) => call.runs);
    }
    graphs.forEach(describeGroups);
  }

  facts() {
    const calls = this.calls.filter((call) => call.function !== "@init");
    const distinct = new Set(calls.map((call) => call.kernel)).size;
    const seconds = total(calls, (call) => call.seconds);
    const kernels =
      calls.length > 0 &&
      counted(calls.length, "kernel") + (distinct < calls.length ? `, ${distinct} distinct` : "");
    return [this.target, kernels, seconds > 0 && `${duration(seconds)} a run`, this.remark];
  }

  /** `state` is from the URL. */
  showView(name, state = undefined) {
    this.view = name;
    for (const tab of document.querySelectorAll("[data-view]")) {
      tab.classList.toggle("current", tab.dataset.view === name);
      byId(tab.dataset.view).hidden = tab.dataset.view !== name;
    }
    byId("details").hidden = name === "passes";
    const view = this.views[name];
    if (state) view.restore(state);
    else if (!view.root)
      view.open(); // The graph keeps its place.
    else if (view.selected) this.details.showNode(view.selected);
  }

  showInGraph(node) {
    this.showView("graph");
    this.views.graph.reveal(node);
  }

  showPass(step) {
    this.showView("passes");
    this.views.passes.open(step);
  }

  showStepInGraph(step) {
    this.showView("graph");
    this.views.graph.open(step);
  }

  onKey(event) {
    if (event.target.matches("input, select")) return;
    if (event.key === "/") {
      this.showView("graph");
      byId("search").select();
    } else if (this.view === "passes" && ["ArrowLeft", "ArrowRight"].includes(event.key)) {
      this.views.passes.move(event.key === "ArrowLeft" ? -1 : 1);
    } else return;
    event.preventDefault();
  }
}

function switchTheme() {
  const { style } = document.documentElement;
  const isDark = style.colorScheme
    ? style.colorScheme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
}

const packed = Uint8Array.from(atob(byId("data").textContent), (letter) => letter.charCodeAt(0));
const unpacked = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
new App(await new Response(unpacked).json());
