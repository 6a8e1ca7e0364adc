// The panel on the right: the chosen node, and a kernel at each level.

const SOURCES_SHOWN = 4;

class Details {
  form = "te"; // The chosen tab stays, from one kernel to the next.

  constructor(app) {
    this.app = app;
  }

  show(...children) {
    show(byId("details"), children);
    byId("details").scrollTop = 0;
  }

  showNode(node) {
    if (node.kind === "removed")
      return this.show(html("h2", {}, node.source), this.removal(node));
    const owner = node.group ?? node;
    const kernels = [...new Set(owner.calls.map((call) => call.kernel))];
    const isGroup = owner.kind === "group";
    const groupForm = isGroup ? { graph: owner.text.split("\n") } : {};
    this.show(
      node.kind !== "group" && [
        html("h2", {}, node.label, " ", muted(node.type)),
        this.sources(node.sources ?? []),
        node.text && code([node.text]),
        node.constants?.length > 0 && [muted("Its constants:"), this.sources(node.constants)],
      ],
      isGroup && [
        html(
          "h2",
          {},
          "Group of ",
          counted(owner.children.length, "operation"),
          kernels.length > 0 && `, in ${owner.label}`,
          " ",
          muted(owner.type),
        ),
        node === owner && this.sources(sourcesOf(owner)),
      ],
      !kernels.length && owner.removedBy && this.removal(owner),
      this.reasons(owner),
      kernels.map((kernel) => this.kernel(kernel, groupForm)),
      isGroup && !kernels.length && code(groupForm.graph),
    );
  }

  showKernel(kernel) {
    this.show(this.kernel(kernel, {}));
  }

  /** Why no kernel computes a node. */
  removal({ kind, removedBy }) {
    const step = this.app.steps[removedBy];
    const pass = html("button", { class: "link", click: () => this.app.showPass(step) }, step.name);
    const words = !removedBy
      ? "The importer needs no operation for it: it is known while compiling, or changes nothing."
      : kind === "removed"
        ? ["The pass ", pass, " removed it."]
        : ["It needs no kernel of its own after the pass ", pass, "."];
    return html("p", { class: "removal" }, words);
  }

  sources(all) {
    const names = [...new Set(all)];
    const lines = names.map((name) => html("div", { class: "source" }, name));
    return names.length <= SOURCES_SHOWN
      ? lines
      : html(
          "details",
          {},
          html("summary", { class: "source" }, `${names[0]} and ${names.length - 1} more`),
          lines.slice(1),
        );
  }

  link(node, text) {
    return html("button", { class: "link", click: () => this.app.showInGraph(node) }, text);
  }

  reasons(owner) {
    const named = (node) => [
      (node.group ?? node) === owner
        ? node.label
        : this.link(node, [node.label, node.group && ` in ${node.group.label}`]),
      node.source && [" ", html("span", { class: "source" }, node.source)],
    ];
    const items = owner.cuts.map(({ from, to, reason }) =>
      html("li", {}, named(from), " → ", named(to), html("div", { class: "why" }, reason)),
    );
    const distinct = [...new Map(items.map((item) => [item.textContent, item])).values()];
    return items.length > 0 && [html("h3", {}, "Not fused"), html("ul", {}, distinct)];
  }

  kernel(kernel, moreForms) {
    const callers = [...new Set(kernel.calls.map((call) => call.node).filter(Boolean))];
    const figures = this.app.figures.filter((figure) => figure.value(kernel) != null);
    return html(
      "div",
      { class: "kernel" },
      html(
        "h2",
        {},
        "Kernel ",
        html("span", { class: "symbol" }, `@${kernel.name}`),
        " ",
        muted(kernel.extents),
      ),
      html(
        "dl",
        {},
        figures.map(({ name, value, text }) =>
          html("div", {}, html("dt", {}, name), html("dd", {}, text(value(kernel)))),
        ),
      ),
      callers.length > 0 &&
        html(
          "p",
          { class: "callers" },
          muted("In the graph:"),
          callers.map((node, n) => [" ", this.link(node, n ? `${n + 1}` : "call 1")]),
        ),
      this.tabs({ ...kernel.forms, ...moreForms }),
    );
  }

  tabs(forms) {
    const names = ["graph", "te", "schedule", "loop", "assembly", "PTX"].filter(
      (name) => forms[name],
    );
    const body = html("div", { class: "form" });
    const open = (name) => {
      for (const tab of strip.children) tab.classList.toggle("current", tab.textContent === name);
      show(body, code(forms[name] ?? []));
    };
    const strip = html(
      "nav",
      {},
      names.map((name) => html("button", { click: () => open((this.form = name)) }, name)),
    );
    open(forms[this.form] ? this.form : names[0]);
    return [strip, body];
  }
}
