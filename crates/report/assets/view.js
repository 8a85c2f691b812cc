// The part of a panel that is in sight: zooming, panning, and which mark lies where.
/* exported View */

/** The most pixels that are painted, and the widest that zooming makes a mark, in CSS pixels. */
const MOST_PIXELS = 2_500_000;
const WIDEST_MARK = 120;

class View {
  /** `x` and `y` hold the marks of all the panels, as fractions of their panel's size. */
  constructor(x, y) {
    this.x = x;
    this.y = y;
  }

  /** Shows all of a panel, whose marks are those from `first` to `end`. */
  show(panel) {
    this.panel = panel;
    this.zoom = 1;
    this.centre = panel.size.map((side) => side / 2);
  }

  resize(width) {
    const [across, down] = this.panel.size;
    const height = Math.round(Math.max(200, Math.min((width * down) / across, 0.72 * innerHeight)));
    this.size = [width, height];
    // Marks are painted without smoothing, so even a plain screen gets two pixels for one.
    this.ratio = Math.min(Math.max(2, devicePixelRatio), Math.sqrt(MOST_PIXELS / (width * height)));
    this.pixels = this.size.map((side) => Math.max(1, Math.round(side * this.ratio)));
  }

  /** The CSS pixels in one unit of the panel. */
  get scale() {
    return this.zoom * Math.min(this.size[0] / this.panel.size[0], this.size[1] / this.panel.size[1]);
  }

  toScreen(point) {
    return point.map((at, axis) => (at - this.centre[axis]) * this.scale + this.size[axis] / 2);
  }

  toPanel(point) {
    return point.map((at, axis) => (at - this.size[axis] / 2) / this.scale + this.centre[axis]);
  }

  placeOf(mark) {
    return [this.x[mark] * this.panel.size[0], this.y[mark] * this.panel.size[1]];
  }

  /** Moves the picture by these CSS pixels, as far as the panel reaches. */
  pan(shift) {
    this.centre = this.panel.size.map((side, axis) => {
      const half = Math.min(side, this.size[axis] / this.scale) / 2;
      return Math.min(Math.max(this.centre[axis] - shift[axis] / this.scale, half), side - half);
    });
  }

  /** Zooms, and keeps what is at the point `about` of the screen where it is. */
  zoomBy(factor, about = this.size.map((side) => side / 2)) {
    const kept = this.toPanel(about);
    const most = (WIDEST_MARK * this.zoom) / (this.scale * this.panel.diameter);
    this.zoom = Math.max(1, Math.min(this.zoom * factor, most));
    this.pan(this.toScreen(kept).map((at, axis) => about[axis] - at));
  }

  /** Pans so that a mark is well in sight. */
  reveal(mark) {
    const inside = (at, axis) => Math.min(Math.max(at, 0.15 * this.size[axis]), 0.85 * this.size[axis]) - at;
    this.pan(this.toScreen(this.placeOf(mark)).map(inside));
  }

  /** The mark for which `cost(dx, dy)`, of its offset from a point of the panel, is least and under `limit`. */
  #cheapest([x, y], cost, limit) {
    const { first, end, size } = this.panel;
    let best = null;
    for (let mark = first; mark < end; mark++) {
      const own = cost(this.x[mark] * size[0] - x, this.y[mark] * size[1] - y);
      if (own < limit) [best, limit] = [mark, own];
    }
    return best;
  }

  /** The mark at a point of the screen, or within `reach` CSS pixels of it. */
  markAt(point, reach) {
    const limit = Math.max(0.75 * this.panel.diameter, reach / this.scale);
    return this.#cheapest(this.toPanel(point), (dx, dy) => dx * dx + dy * dy, limit * limit);
  }

  /** The next mark in a direction, where straight ahead counts as nearer than to the side. */
  neighbour(mark, [right, down]) {
    const cost = (dx, dy) => {
      const ahead = dx * right + dy * down;
      return ahead > 0.2 ? ahead + 2 * Math.abs(dx * down - dy * right) : Infinity;
    };
    return this.#cheapest(this.placeOf(mark), cost, Infinity) ?? mark;
  }

  /** For each pixel, the nearest mark that covers it, or −1. Any layer is then painted by looking its colours up. */
  cover() {
    const [width, height] = this.pixels;
    const { first, end, size, diameter, square } = this.panel;
    const scale = this.scale * this.ratio;
    const [left, top] = this.toScreen([0, 0]).map((at) => at * this.ratio);
    // Gaps between tiny dots would only make moiré.
    const radius = Math.max(0.75, scale < 6 && !square ? 0.72 * scale : (diameter * scale) / 2 + 0.25 * square);
    const owners = new Int32Array(width * height).fill(-1);
    const nearest = new Float32Array(width * height).fill(square ? Infinity : radius * radius);
    for (let mark = first; mark < end; mark++) {
      const x = left + this.x[mark] * size[0] * scale - 0.5;
      const y = top + this.y[mark] * size[1] * scale - 0.5;
      const lastColumn = Math.min(width - 1, Math.floor(x + radius));
      const lastRow = Math.min(height - 1, Math.floor(y + radius));
      for (let row = Math.max(0, Math.ceil(y - radius)); row <= lastRow; row++) {
        for (let column = Math.max(0, Math.ceil(x - radius)); column <= lastColumn; column++) {
          const pixel = row * width + column;
          const squared = (column - x) * (column - x) + (row - y) * (row - y);
          if (squared < nearest[pixel]) {
            nearest[pixel] = squared;
            owners[pixel] = mark;
          }
        }
      }
    }
    return owners;
  }

  /** A round length for a scale bar, as CSS pixels and as text; null if the unit is unknown. */
  ruler() {
    if (!this.panel.microns) return null;
    const longest = ((this.size[0] / 4) * this.panel.microns) / this.scale;
    const power = 10 ** Math.floor(Math.log10(longest));
    const microns = power * ([5, 2].find((digit) => digit * power <= longest) ?? 1);
    const text = microns < 1000 ? `${+microns.toPrecision(1)} µm` : `${microns / 1000} mm`;
    return { length: (microns / this.panel.microns) * this.scale, text };
  }
}
