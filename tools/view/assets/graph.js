// The graph view: the picture, the list beside it, and the search.

// A graph with more operations than this starts with its groups closed.
const OPEN_UP_TO = 60;
const MOST_LISTED = 500;
const LISTED_KINDS = ["group", "operation", "control"];

/** Turn a step's numbers into references. */
function linkGraph({ nodes, edges }) {
  for (const node of nodes) {
    node.parent = nodes[node.parent];
    Object.assign(node, { children: [], calls: [], cuts: [], root: node.parent?.root ?? node });
    node.source = node.sources?.[0];
    node.parent?.children.push(node);
    if (node.parent?.kind === "group") node.group = node.parent;
  }
  for (const edge of edges) {
    Object.assign(edge, { from: nodes[edge.from], to: nodes[edge.to] });
    if (edge.reason) for (const end of [edge.from, edge.to]) (end.group ?? end).cuts.push(edge);
  }
}

/** Once the calls are known: each group's name, time and share of the slowest one's time. */
function describeGroups({ nodes }) {
  const isCompiled = nodes.some((node) => node.calls.length > 0);
  for (const node of nodes) {
    const names = new Set(node.calls.map((call) => `@${call.kernel.name}`));
    if (node.kind === "group")
      node.label = [...names].join(" ") || (isCompiled ? "no kernel" : "group");
    if (!node.calls.some((call) => "seconds" in call)) continue;
    node.seconds = total(node.calls, (call) => call.seconds);
    const runs = total(node.calls, (call) => call.runs);
    node.time = `${duration(node.seconds)} ${runs === 1 ? "a call" : `in ${counted(runs, "call")}`}`;
  }
  const slowest = largest(nodes, (node) => node.seconds);
  const startsOpen = nodes.filter((node) => node.kind === "operation").length <= OPEN_UP_TO;
  for (const node of nodes) {
    node.heat = node.seconds / slowest || 0;
    node.isOpen = node.kind === "group" ? startsOpen : node.children.length > 0;
  }
}

class GraphView {
  viewport = new Viewport(byId("canvas"), byId("world"));

  constructor(app) {
    this.app = app;
    const steps = app.steps.filter((step) => step.graph);
    show(
      byId("step"),
      steps.map((step) =>
        html("option", { value: step.number }, step.number ? `after ${step.name}` : step.name),
      ),
    );
    this.step = this.last = steps.at(-1);
    const listen = (id, event, listener) => byId(id).addEventListener(event, listener);
    listen("step", "change", ({ target }) => this.open(app.steps[target.value]));
    listen("function", "change", ({ target }) =>
      this.open(this.step, this.roots[target.selectedIndex]),
    );
    listen("open-all", "click", () => this.setAllOpen(true));
    listen("close-all", "click", () => this.setAllOpen(false));
    listen("zoom-in", "click", () => this.viewport.zoom(1.4));
    listen("zoom-out", "click", () => this.viewport.zoom(1 / 1.4));
    listen("fit", "click", () => this.viewport.fit());
    listen("search", "input", () => {
      this.isNewSearch = true;
      this.list();
    });
    listen("search", "keydown", ({ key }) => key === "Enter" && this.nextListed());
  }

  get nodes() {
    return this.step.graph.nodes;
  }

  state() {
    const isRemoved = this.selected?.kind === "removed";
    return {
      step: this.step.number,
      function: this.root.label,
      search: byId("search").value,
      node: this.selected && !isRemoved ? this.nodes.indexOf(this.selected) : null,
      removed: isRemoved ? this.selected.source : null,
      form: this.app.details.form,
    };
  }

  restore(state) {
    const step = numbered(this.app.steps, state.step);
    const { nodes } = (this.step = step?.graph ? step : this.last).graph;
    byId("search").value = state.search ?? "";
    this.open(
      this.step,
      nodes.find((node) => !node.parent && node.label === state.function),
    );
    const removed = this.app.removed.find((each) => each.source === state.removed);
    const node = removed ?? numbered(nodes, state.node);
    if (removed || (node?.parent && node !== this.selected)) this.reveal(node);
  }

  open(step = this.step, root = undefined) {
    this.step = step;
    this.roots = this.nodes.filter((node) => !node.parent);
    this.root = root ?? this.roots.find((each) => each.label === "@main") ?? this.roots.at(-1);
    this.selected = undefined;
    byId("step").value = step.number;
    show(
      byId("function"),
      this.roots.map((each) => html("option", { selected: each === this.root }, each.label)),
    );
    byId("function").hidden = this.roots.length < 2;
    byId("open-all").hidden = byId("close-all").hidden = !this.nodes.some(
      (node) => node.kind === "group",
    );
    this.draw();
    this.list();
    this.viewport.fit(SCALES.readable);
    const first = this.nodes.find((node) => node.root === this.root && node.kind === "group");
    if (first) this.select(first);
    else this.app.details.show();
  }

  draw() {
    const isOpen = (node) => node.isOpen;
    this.routes = layOut(this.root, this.step.graph.edges, isOpen, (node) =>
      nodeSize(node, node.isOpen),
    );
    const visible = this.nodes.filter((node) => node.root === this.root && node.parent?.isOpen);
    const shapes = (nodes) => nodes.map((node) => drawNode(node, node.isOpen, this));
    show(
      byId("world"),
      shapes(visible.filter(isOpen)),
      this.routes.map(drawEdge),
      shapes(visible.filter((node) => !node.isOpen)),
      drawReasons(this.routes, this),
    );
    this.highlight();
  }

  /** The groups in their order, or the nodes that match the search. */
  list() {
    const query = byId("search").value.trim();
    const removed = this.app.removed.filter((each) => each.removedBy <= this.step.number);
    this.found = query ? search(query, this.nodes, removed) : new Map();
    this.listed = query
      ? [...this.found.keys()]
      : this.nodes.filter(
          (node) => node.root === this.root && !node.group && LISTED_KINDS.includes(node.kind),
        );
    this.rows = new Map(this.listed.slice(0, MOST_LISTED).map((node) => [node, this.row(node)]));
    const rest = this.listed.length - this.rows.size;
    const remark = rest
      ? `${rest} more: search to find them`
      : this.rows.size
        ? ""
        : "Nothing matches.";
    show(byId("outline"), [...this.rows.values()], remark && html("p", { class: "muted" }, remark));
  }

  row(node) {
    const isGroup = node.kind === "group";
    const source = this.found.get(node) ?? sourcesOf(node)[0];
    const place = node.root && node.root.label !== "@main" && this.found.size && node.root.label;
    return html(
      "button",
      { click: () => this.reveal(node), title: source },
      html("span", { class: "name" }, node.label, " ", muted(isGroup ? contents(node) : node.note)),
      muted(node.time ?? place),
      source && html("span", { class: "source" }, html("bdi", {}, source)),
      node.heat > 0 && bar(node.heat),
    );
  }

  nextListed() {
    const at = this.isNewSearch ? -1 : this.listed.indexOf(this.selected);
    const next = this.listed[(at + 1) % this.listed.length];
    if (next) this.reveal(next);
  }

  reveal(node) {
    this.isNewSearch = false;
    if (node.kind === "removed") return this.select(node);
    if (node.root !== this.root)
      this.open(
        this.app.steps.find((step) => step.graph?.nodes.includes(node)),
        node.root,
      );
    if (node.group && !node.group.isOpen) this.toggle(node.group);
    this.select(node);
    this.viewport.reveal(node);
  }

  select(node) {
    this.selected = node;
    this.highlight();
    markCurrent(byId("outline"), this.rows.get(node) ?? this.rows.get(node.group));
    this.app.details.showNode(node);
  }

  highlight() {
    for (const shape of byId("world").querySelectorAll(".current"))
      shape.classList.remove("current");
    const node = this.selected;
    node?.shape?.classList.add("current");
    const isWithin = (end) => node !== undefined && (end === node || end.group === node);
    for (const { edge, shape } of this.routes) {
      if (isWithin(edge.from) !== isWithin(edge.to)) shape.classList.add("current");
    }
  }

  /** The group's top right corner, where its button is, stays in its place on the screen. */
  toggle(group) {
    const [right, top] = [group.x + group.width, group.y];
    group.isOpen = !group.isOpen;
    if (this.selected?.group === group) this.selected = group;
    this.draw();
    const { scale } = this.viewport;
    this.viewport.moveBy((right - group.x - group.width) * scale, (top - group.y) * scale);
  }

  setAllOpen(isOpen) {
    for (const node of this.nodes) if (node.kind === "group") node.isOpen = isOpen;
    if (!isOpen) this.selected = this.selected?.group ?? this.selected;
    this.draw();
    if (this.selected?.root) this.viewport.reveal(this.selected);
    else this.viewport.fit(SCALES.readable);
  }
}
