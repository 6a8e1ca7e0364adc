// The passes view: what each pass changed.

const CONTEXT_LINES = 3;
const MARKS = { "+": "added", "-": "removed", " ": "" };

const countMarked = (parts, mark) =>
  total(parts, (part) => part.lines.filter((line) => line[0] === mark).length);

function changeCounts(parts) {
  const [added, removed] = ["+", "-"].map((mark) => countMarked(parts, mark));
  return html(
    "span",
    { class: "counts" },
    added > 0 && html("span", { class: "plus" }, `+${added}`),
    removed > 0 && html("span", { class: "minus" }, ` −${removed}`),
  );
}

const markedLines = (lines) => inBlocks(lines, (line) => codeLine(line.slice(1), MARKS[line[0]]));

/** Unchanged lines far from any change wait behind a button. */
function foldedLines(lines) {
  const pieces = [];
  let shown = 0;
  for (let start = 0, stop = 0; start < lines.length; start = ++stop) {
    while (lines[stop]?.[0] === " ") stop++;
    const from = start && start + CONTEXT_LINES;
    const to = stop < lines.length ? stop - CONTEXT_LINES : stop;
    if (to - from <= CONTEXT_LINES) continue;
    const unfold = ({ target }) => target.replaceWith(...markedLines(lines.slice(from, to)));
    const button = html(
      "button",
      { class: "fold", click: unfold },
      counted(to - from, "unchanged line"),
    );
    pieces.push(markedLines(lines.slice(shown, from)), button);
    shown = to;
  }
  return [pieces, markedLines(lines.slice(shown))];
}

class PassesView {
  isWhole = false;

  constructor(app) {
    this.app = app;
    this.rows = app.steps.map((step) =>
      html(
        "button",
        { class: step.error ? "failed" : step.parts ? "" : "idle", click: () => this.open(step) },
        html("span", { class: "name" }, step.name),
        step.error ? "failed" : step.parts && changeCounts(step.parts),
      ),
    );
    show(
      byId("pass-list"),
      app.steps.map((step, number) => [
        step.level !== app.steps[number - 1]?.level && step.level && html("h3", {}, step.level),
        this.rows[number],
      ]),
    );
    this.first = app.steps.find((step) => step.error) ?? app.steps.findLast((step) => step.graph);
    this.step = this.first;
  }

  state() {
    return { step: this.step.number, whole: this.isWhole || null };
  }

  restore(state) {
    this.isWhole = "whole" in state;
    this.open(numbered(this.app.steps, state.step) ?? this.first);
  }

  /** Go to the next or the previous pass that did something. */
  move(direction) {
    const active = this.app.steps.filter((step) => step.parts || step.error || step === this.step);
    this.open(active[active.indexOf(this.step) + direction]);
  }

  open(step = this.step) {
    this.step = step;
    markCurrent(byId("pass-list"), this.rows[step.number]);
    const isWhole = this.isWhole || !step.parts || step.number === 0;
    const toggle = () => {
      this.isWhole = !this.isWhole;
      this.open();
    };
    show(
      byId("diff"),
      html(
        "div",
        { class: "heading" },
        html("h2", {}, step.name, " ", muted(step.seconds !== undefined && duration(step.seconds))),
        step.graph &&
          html("button", { click: () => this.app.showStepInGraph(step) }, "Draw the graph"),
        step.parts &&
          step.number > 0 &&
          html("button", { click: toggle }, isWhole ? "Show the changes" : "Show the whole IR"),
      ),
      html("p", { class: "muted" }, step.summary),
      !step.parts &&
        html(
          "p",
          {},
          step.error ? "It failed. This is the IR that it was given." : "It changed nothing.",
        ),
      isWhole
        ? this.wholeText(step)
        : step.parts.map((part) => this.part(part, foldedLines(part.lines))),
    );
    byId("diff").scrollTop = 0;
  }

  wholeText(step) {
    const { parts } = this.app.steps.findLast((each) => each.parts && each.number <= step.number);
    return parts.map(({ name, lines }) => {
      const kept = lines.filter((line) => line[0] !== "-").map((line) => ` ${line.slice(1)}`);
      return kept.length > 0 && this.part({ name, lines: kept }, markedLines(kept), true);
    });
  }

  part(part, body, isWhole = false) {
    const isOpen = isWhole || part.lines.some((line) => line[0] !== " ");
    return (
      isOpen &&
      html(
        "details",
        { open: "" },
        html("summary", {}, part.name, " ", changeCounts([part])),
        html("div", { class: "code" }, body),
      )
    );
  }
}
