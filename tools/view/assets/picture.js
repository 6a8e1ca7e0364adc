// The nodes and edges of a graph that has been laid out, as SVG.

const LETTER = { label: 7.3, small: 6.1 }; // widths in the monospaced font
const LONGEST = { label: 36, small: 44, reason: 34 };

/** A node's two lines. A group is named for its kernels, and says what is in it when closed. */
function wording(node, isOpen) {
  const time = node.time ?? "";
  const [label, note, small] =
    node.kind === "group" && isOpen
      ? [node.label, time, ""]
      : node.kind === "group"
        ? [node.label, contents(node), [node.type, time].filter(Boolean).join(" · ")]
        : [node.label, node.note ?? "", isOpen ? "" : (node.type ?? "")];
  return {
    label: abridged(label, LONGEST.label),
    note: abridged(note, LONGEST.small),
    small: abridged(small, LONGEST.small),
  };
}

/** The less, the more an operation says about its group. */
const significance = (label) =>
  /^(matmul|conv|pool|gather|scatter)/.test(label)
    ? 0
    : /^(reduce|exp|erf|tanh|sigmoid|sqrt)/.test(label)
      ? 1
      : /^(reshape|transpose|broadcast|slice|split)/.test(label)
        ? 3
        : 2;

/** The nodes of the model that a node does the work of, the most significant first. */
function sourcesOf(node) {
  const parts = node.kind === "group" ? node.children : [node];
  const sorted = parts.toSorted((a, b) => significance(a.label) - significance(b.label));
  return [...new Set(sorted.flatMap((part) => part.sources ?? []))];
}

/** An operation, with its name in the model. */
const fullName = (node) => [node.label, node.source].filter(Boolean).join(" ");

/** The operations of a group that say most about it. */
function contents(group) {
  const labels = [...new Set(group.children.map((child) => child.label))];
  const shown = labels.toSorted((a, b) => significance(a) - significance(b)).slice(0, 3);
  const rest = group.children.length - shown.length;
  return shown.join(", ") + (rest ? ` +${rest}` : "");
}

function nodeSize(node, isOpen) {
  const { label, note, small } = wording(node, isOpen);
  const first = label.length * LETTER.label + (note ? note.length + 1 : 0) * LETTER.small;
  const width = Math.max(first, small.length * LETTER.small) + (node.kind === "group" ? 48 : 22);
  return { width, height: node.kind === "group" ? 46 : small ? 36 : 24 };
}

function drawNode(node, isOpen, actions) {
  const { label, note, small } = wording(node, isOpen);
  const isBox = isOpen || node.kind === "group";
  const place = isBox ? { x: 12 } : { x: node.width / 2, "text-anchor": "middle" };
  const top = isBox ? 19 : 16;
  const toggle = (event) => {
    event.stopPropagation();
    actions.toggle(node);
  };
  const shape = svg(
    "g",
    {
      class: `node ${node.kind} ${isOpen ? "open" : ""}`,
      transform: `translate(${node.x} ${node.y})`,
      style: `--heat: ${node.heat ?? 0}`,
      click: () => actions.select(node),
      dblclick: node.kind === "group" && toggle,
    },
    svg(
      "title",
      {},
      [...(node.sources ?? []), node.kind === "group" ? "" : (node.text ?? node.label)].join("\n").trim(),
    ),
    svg("rect", { width: node.width, height: node.height, rx: node.kind === "port" ? 12 : 6 }),
    svg("text", { ...place, y: top }, label, note && svg("tspan", { class: "small", dx: 6 }, note)),
    small && svg("text", { ...place, y: top + (isBox ? 17 : 13), class: "small" }, small),
    node.kind === "group" &&
      svg(
        "g",
        { class: "toggle", transform: `translate(${node.width - 24} 6)`, click: toggle },
        svg("rect", { width: 18, height: 18, rx: 4 }),
        svg("path", { d: isOpen ? "M5 9h8" : "M5 9h8M9 5v8" }),
      ),
  );
  return (node.shape = shape);
}

function drawEdge(route) {
  const d = route.edge.isBack ? backPath(route) : forwardPath(route.points);
  return (route.shape = svg("path", { d, class: route.edge.isBack ? "edge back" : "edge" }));
}

function forwardPath(points) {
  const steps = points.slice(1).map(([x, y], number) => {
    const [fromX, fromY] = points[number];
    const middle = (fromY + y) / 2;
    return Math.abs(x - fromX) < 0.01 ? `V${y}` : `C${fromX} ${middle} ${x} ${middle} ${x} ${y}`;
  });
  return `M${points[0].join(" ")}${steps.join("")}m-3 -5l3 5l3 -5`;
}

/** From a loop's yield, up its right margin, to a carried value. */
function backPath({ source, target }) {
  const margin = source.parent.x + source.parent.width - PADDING;
  const start = `M${source.x + source.width} ${source.y + source.height / 2}`;
  return `${start}H${margin}V${target.y - 9}H${target.x + target.width - 12}v9m-3 -5l3 5l3 -5`;
}

/** A dot on every edge that was not fused. The last dot of a row has its reason written out. */
function drawReasons(routes, actions) {
  const marks = routes
    .filter((route) => route.edge.reason)
    .map(({ edge, gap: [from, to] }) => ({
      edge,
      x: (from[0] + to[0]) / 2,
      y: (from[1] + to[1]) / 2,
    }))
    .sort((a, b) => a.x - b.x);
  const lastInRow = new Map(marks.map((mark) => [Math.round(mark.y), mark]));
  return marks.map((mark) =>
    svg(
      "g",
      {
        class: "reason",
        transform: `translate(${mark.x} ${mark.y})`,
        click: () => actions.select(mark.edge.to.group ?? mark.edge.to),
      },
      svg(
        "title",
        {},
        `${fullName(mark.edge.from)} is not fused into ${fullName(mark.edge.to)}: ${mark.edge.reason}`,
      ),
      svg("circle", { r: 4.5 }),
      lastInRow.get(Math.round(mark.y)) === mark &&
        inTwoLines(mark.edge.reason).map((line, number, lines) =>
          svg("text", { x: 10, y: 10 + 12 * number - 6 * lines.length }, line),
        ),
    ),
  );
}

function inTwoLines(text) {
  const cut = text.length > LONGEST.reason ? text.lastIndexOf(" ", LONGEST.reason) : -1;
  const lines = cut < 0 ? [text] : [text.slice(0, cut), text.slice(cut + 1)];
  return lines.map((line) => abridged(line, LONGEST.reason + 8));
}
