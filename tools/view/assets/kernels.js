// The kernels view: a table that sorts by any column.

/** What there is to say of kernels in numbers. `value` gives nothing for a kernel that lacks it. */
function figuresOf(kernels) {
  const whole = total(kernels, (kernel) => kernel.seconds);
  const rate = (field) => (kernel) =>
    kernel.seconds && kernel[field]
      ? (kernel[field] * kernel.runs) / kernel.seconds / 1e9
      : undefined;
  const integer = (value) => value.toLocaleString("en");
  const counts = Object.keys(kernels.find((kernel) => kernel.counts)?.counts ?? {});
  const figures = [
    { name: "time, all calls", value: (kernel) => kernel.seconds, text: duration },
    {
      name: "share",
      value: (kernel) => kernel.seconds && kernel.seconds / whole,
      text: (share) => `${(100 * share).toFixed(1)}%`,
    },
    { name: "calls", value: (kernel) => kernel.runs, text: integer },
    {
      name: "time, one call",
      value: (kernel) => (kernel.runs ? kernel.seconds / kernel.runs : undefined),
      text: duration,
    },
    { name: "GFLOP/s", value: rate("flops"), text: (value) => value.toFixed(1) },
    { name: "GB/s", value: rate("nbytes"), text: (value) => value.toFixed(1) },
    ...counts.map((field) => ({
      name: field.replace("_", " "),
      value: (kernel) => kernel.counts?.[field],
      text: integer,
    })),
    ...(whole ? [] : [{ name: "flops a call", value: (kernel) => kernel.flops, text: integer }]),
  ];
  return figures.filter((figure) => kernels.some((kernel) => figure.value(kernel) != null));
}

class KernelsView {
  constructor(app) {
    this.app = app;
    this.sortedBy = app.figures[0];
  }

  state() {
    return { kernel: this.selected?.name, sort: this.sortedBy?.name, form: this.app.details.form };
  }

  restore(state) {
    const { figures, kernels } = this.app;
    this.selected = kernels.find((kernel) => kernel.name === state.kernel);
    this.open(figures.find((figure) => figure.name === state.sort) ?? figures[0]);
  }

  open(sortedBy = this.sortedBy) {
    this.sortedBy = sortedBy;
    const { figures, kernels } = this.app;
    if (!kernels.length)
      return show(byId("kernels"), html("p", { class: "muted" }, "No kernel was made."));
    const amount = (kernel) => sortedBy?.value(kernel) ?? -1;
    const sorted = kernels.toSorted((a, b) => amount(b) - amount(a));
    const body = html(
      "tbody",
      {},
      sorted.map((kernel) => this.row(kernel, amount(kernel) / amount(sorted[0]))),
    );
    const headings = figures.map((figure) =>
      html(
        "th",
        { class: figure.name.includes(" ") ? "figure" : "figure word" },
        html(
          "button",
          { class: figure === sortedBy && "current", click: () => this.open(figure) },
          figure.name,
        ),
      ),
    );
    const head = html(
      "tr",
      {},
      html("th", {}, "kernel"),
      headings,
      html("th", {}, "operations, extents and sources"),
    );
    show(byId("kernels"), html("table", {}, html("thead", {}, head), body));
    const kernel = this.selected ?? sorted[0];
    this.choose(kernel, body.children[sorted.indexOf(kernel)]);
  }

  choose(kernel, row) {
    this.selected = kernel;
    markCurrent(row.parentNode, row);
    this.app.details.showKernel(kernel);
  }

  row(kernel, share) {
    const sources = [...new Set(kernel.calls.flatMap(({ node }) => (node ? sourcesOf(node) : [])))];
    const node = kernel.calls.find((call) => call.node)?.node;
    const isInit =
      kernel.calls.length > 0 && kernel.calls.every((call) => call.function === "@init");
    return html(
      "tr",
      { click: ({ currentTarget }) => this.choose(kernel, currentTarget) },
      html(
        "td",
        {},
        html("button", { class: "link" }, `@${kernel.name}`),
        this.sortedBy && bar(Math.max(share, 0)),
      ),
      this.app.figures.map(({ value, text }) =>
        html("td", { class: "figure" }, value(kernel) != null && text(value(kernel))),
      ),
      html(
        "td",
        { class: "about" },
        isInit ? "once, in @init" : node && (node.kind === "group" ? contents(node) : node.label),
        " ",
        muted(kernel.extents),
        html(
          "div",
          { class: "source", title: sources.join("\n") },
          sources[0],
          sources.length > 1 && ` and ${sources.length - 1} more`,
        ),
      ),
    );
  }
}
