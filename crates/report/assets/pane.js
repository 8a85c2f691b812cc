// One of the explorer's two maps, with its title, scale bar and key.
/* exported Pane, element, swatch */

/** An element that holds these nodes. A string among them stays text. */
function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function swatch(background) {
  const dot = element("i");
  dot.style.background = background;
  return dot;
}

function svgElement(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

/** `#rrggbb` as a pixel of a canvas's memory. */
function opaque(color) {
  const channels = [1, 3, 5].map((start) => parseInt(color.slice(start, start + 2), 16));
  return new Uint32Array(Uint8Array.from([...channels, 255]).buffer)[0];
}

class Pane {
  constructor(figure, template, view) {
    figure.prepend(template.content.cloneNode(true));
    figure.drawing = () => this.#drawing();
    this.figure = figure;
    this.view = view;
    this.box = figure.querySelector(".view");
    [this.tissue, this.marks] = figure.querySelectorAll("canvas");
  }

  /** Takes a layer, or null for the tissue image alone. */
  choose(layer) {
    this.layer = layer;
    this.title = layer?.name ?? "Histology";
    this.figure.querySelector("b").textContent = this.title;
    this.figure.querySelector("figcaption span").textContent = layer?.about ?? "";
    this.box.ariaLabel = `Map: ${this.title}`;
    const key = this.figure.querySelector(".key");
    if (layer?.ends) {
      const ramp = swatch(`linear-gradient(to right, ${layer.colors.slice(0, -1)})`);
      ramp.className = "ramp";
      key.replaceChildren(element("span", layer.ends[0]), ramp, element("span", layer.ends[1]));
    } else {
      key.replaceChildren(...this.#entries().map(([name, color]) => element("span", swatch(color), name)));
    }
  }

  /** The names and colours of the categories that any mark has. */
  #entries() {
    const used = new Set(this.layer?.values);
    const all = this.layer?.categories ?? [];
    return all.map((name, code) => [name, this.layer.colors[code]]).filter((_, code) => used.has(code));
  }

  /** Follows the view's size, scale and place. */
  drawTissue() {
    const { size, pixels, panel, ratio, scale, zoom } = this.view;
    this.box.style.height = `${size[1]}px`;
    this.box.classList.toggle("zoomed", zoom > 1);
    for (const canvas of [this.tissue, this.marks]) [canvas.width, canvas.height] = pixels;
    if (panel.image) {
      const [, corner, extent] = panel.image;
      const place = [...this.view.toScreen(corner), ...extent.map((side) => side * scale)];
      this.tissue.getContext("2d").drawImage(panel.picture, ...place.map((length) => length * ratio));
    }
    const ruler = this.view.ruler();
    this.figure.querySelector(".ruler i").style.width = `${ruler?.length ?? 0}px`;
    this.figure.querySelector(".ruler span").textContent = ruler?.text ?? "";
  }

  /** `owners` is what the view's `cover` gave. */
  drawMarks(owners) {
    const picture = new ImageData(...this.view.pixels);
    if (this.layer) {
      const { values, range, colors } = this.layer;
      const palette = colors.map(opaque);
      const last = colors.length - 2;
      const level = (value) => Math.min(last, Math.max(0, Math.round(((value - range[0]) * last) / (range[1] - range[0]))));
      const ofMark = new Uint32Array(values.length);
      for (let mark = this.view.panel.first; mark < this.view.panel.end; mark++) {
        const value = values[mark];
        ofMark[mark] = palette[Number.isFinite(value) ? (range ? level(value) : value) : last + 1];
      }
      const pixels = new Uint32Array(picture.data.buffer);
      for (let pixel = 0; pixel < owners.length; pixel++) pixels[pixel] = owners[pixel] < 0 ? 0 : ofMark[owners[pixel]];
    }
    this.marks.getContext("2d").putImageData(picture, 0, 0);
  }

  fade(image, spots) {
    this.tissue.style.opacity = this.layer ? image : 1;
    this.marks.style.opacity = spots;
  }

  /** Rings a mark, or none. */
  ring(mark) {
    const ring = this.box.querySelector(".ring");
    ring.hidden = mark === null;
    if (mark === null) return;
    const [left, top] = this.view.toScreen(this.view.placeOf(mark)).map((at) => `${at}px`);
    const side = `${Math.max(12, this.view.panel.diameter * this.view.scale + 6)}px`;
    Object.assign(ring.style, { left, top, width: side, height: side });
  }

  /** What is in sight, as an SVG element. */
  #drawing() {
    const [width, height] = this.view.size;
    const text = (x, y, words, more) => svgElement("text", { x, y, "font-size": 12, fill: "#1f2933", ...more }, words);
    const rectangle = (x, y, width, height, fill) => svgElement("rect", { x, y, width, height, fill });
    const parts = [text(2, 15, this.title, { "font-weight": "bold" })];
    for (const canvas of this.view.panel.image ? [this.tissue, this.marks] : [this.marks]) {
      const image = svgElement("image", { y: 22, width, height, opacity: canvas.style.opacity });
      image.setAttributeNS("http://www.w3.org/1999/xlink", "xlink:href", canvas.toDataURL());
      parts.push(image);
    }
    let y = height + 22;
    const ruler = this.view.ruler();
    if (ruler) {
      parts.push(rectangle(2, y + 10, ruler.length, 3, "#1f2933"), text(ruler.length + 8, y + 16, ruler.text));
      y += 20;
    }
    if (this.layer?.ends) {
      const steps = this.layer.colors.slice(0, -1);
      const left = width / 2 - 1.5 * steps.length;
      parts.push(
        ...steps.map((color, step) => rectangle(left + 3 * step, y + 7, 3.5, 9, color)),
        text(left - 6, y + 16, this.layer.ends[0], { "text-anchor": "end" }),
        text(width - left + 6, y + 16, this.layer.ends[1]),
      );
      y += 20;
    }
    for (const [name, color] of this.#entries()) {
      parts.push(svgElement("circle", { cx: 8, cy: y + 12, r: 5, fill: color }), text(18, y + 16, name));
      y += 17;
    }
    const sheet = { viewBox: `0 0 ${width} ${y + 6}`, width, height: y + 6, "font-family": "Helvetica,Arial,sans-serif" };
    return svgElement("svg", sheet, rectangle(0, 0, "100%", "100%", "#fff"), ...parts);
  }
}
