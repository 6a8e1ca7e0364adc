// Panning and zooming. A drag or the wheel pans; a pinch, or the wheel with Ctrl, zooms.

const SCALES = { least: 0.005, readable: 0.7, most: 3 };
const MARGIN = 56;
const DRAG_PIXELS = 4;

class Viewport {
  x = 0;
  y = 0;
  scale = 1;

  constructor(canvas, world) {
    Object.assign(this, { canvas, world });
    canvas.addEventListener("wheel", (event) => this.onWheel(event), { passive: false });
    canvas.addEventListener("pointerdown", (event) => (this.grip = event));
    canvas.addEventListener("pointermove", (event) => this.onMove(event));
  }

  get frame() {
    return this.canvas.getBoundingClientRect();
  }

  onWheel(event) {
    event.preventDefault();
    if (!event.ctrlKey && !event.metaKey) return this.moveBy(-event.deltaX, -event.deltaY);
    const factor = Math.exp(-Math.max(-30, Math.min(30, event.deltaY)) / 100);
    this.zoom(factor, event.clientX - this.frame.left, event.clientY - this.frame.top);
  }

  onMove(event) {
    if (!event.buttons || !this.grip) return (this.grip = null);
    const [dx, dy] = [event.clientX - this.grip.clientX, event.clientY - this.grip.clientY];
    if (!this.canvas.hasPointerCapture(event.pointerId) && Math.hypot(dx, dy) < DRAG_PIXELS) return;
    this.canvas.setPointerCapture(event.pointerId); // so the drag does not end in a click on a node
    this.grip = event;
    this.moveBy(dx, dy);
  }

  moveBy(dx, dy) {
    this.x += dx;
    this.y += dy;
    this.world.setAttribute("transform", `translate(${this.x} ${this.y}) scale(${this.scale})`);
  }

  zoom(factor, x = this.frame.width / 2, y = this.frame.height / 2) {
    const scale = Math.max(SCALES.least, Math.min(SCALES.most, this.scale * factor));
    const change = scale / this.scale - 1;
    this.scale = scale;
    this.moveBy((this.x - x) * change, (this.y - y) * change);
  }

  /** Show all that is drawn, labels too, or its top if that would take a scale below `least`. */
  fit(least = SCALES.least) {
    const box = this.world.getBBox();
    const { width, height } = this.frame;
    const across = (width - MARGIN / 2) / box.width;
    const fitting = Math.min(across, (height - MARGIN) / box.height, 1);
    this.scale = fitting >= least ? fitting : Math.max(least, Math.min(across, 1));
    this.centre(box);
  }

  centre(box) {
    const { width, height } = this.frame;
    this.x = width / 2 - (box.x + box.width / 2) * this.scale;
    this.y = Math.max((height - box.height * this.scale) / 2, MARGIN / 2) - box.y * this.scale;
    this.moveBy(0, 0);
  }

  reveal(box) {
    if (this.scale < SCALES.readable) this.scale = 1;
    this.scale = Math.min(this.scale, (this.frame.width - MARGIN) / box.width);
    this.centre(box);
  }
}
