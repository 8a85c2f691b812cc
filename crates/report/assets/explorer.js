// The map to explore: its data, its controls, and what it says of a spot. `report/explorer.rs` writes the data.
/* global View, Pane, element, swatch */

/** A type is listed for a spot from this share on. */
const LEAST_LISTED = 0.005;
const DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const ZOOM_STEP = 1.6;

function inflate(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("deflate")));
}

/** The numbers of a `Packed`, with NaN for those that are missing. */
async function unpack({ bytes, low, step, data }) {
  const buffer = await inflate(data).arrayBuffer();
  if (bytes === 4) return new Float32Array(buffer);
  const codes = bytes === 1 ? new Uint8Array(buffer) : new Uint16Array(buffer);
  const missing = 256 ** bytes - 1;
  const values = new Float32Array(codes.length);
  for (let index = 0; index < codes.length; index++) values[index] = codes[index] === missing ? NaN : low + step * codes[index];
  return values;
}

async function unpackLayer(layer) {
  layer.values = await unpack(layer.values);
  layer.interval &&= await Promise.all(layer.interval.map(unpack));
  if (layer.markers) await unpackLayer(layer.markers);
}

async function loadPicture(panel) {
  if (!panel.image) return;
  panel.picture = Object.assign(new Image(), { src: document.getElementById(panel.image[0]).href.baseVal });
  await panel.picture.decode();
}

const data = JSON.parse(document.getElementById("marks").textContent);
const { panels, layers } = data;
const [names, sizes, x, y] = await Promise.all([
  inflate(data.names).json(),
  data.sizes && unpack(data.sizes),
  unpack(data.x),
  unpack(data.y),
  ...layers.map(unpackLayer),
  ...panels.map(loadPicture),
]);
panels.reduce((first, panel) => Object.assign(panel, { first, end: first + panel.marks }).end, 0);

const explorer = document.getElementById("explorer");
const control = (name) => explorer.querySelector(`[name="${name}"]`);
const readout = explorer.querySelector(".readout div");
const view = new View(x, y);
const panes = [...explorer.querySelectorAll(".pane")].map((figure) => new Pane(figure, explorer.querySelector("template"), view));
const [main, beside] = panes;
const shownPanes = () => panes.filter((pane) => !pane.figure.hidden);
/** What `View.cover` last gave, and the mark that a click or a key chose. */
let owners;
let pinned = null;

// What a spot holds

const percent = (share, decimals = data.decimals) => (100 * share).toFixed(decimals);
const row = (tag, ...cells) => element("tr", ...cells.map((cell) => element(tag, ...[cell].flat())));

function sharesOf(mark) {
  const types = layers.filter((layer) => layer.swatch);
  const listed = types.filter((type) => type.values[mark] >= LEAST_LISTED || type === main.layer);
  listed.sort((one, other) => other.values[mark] - one.values[mark]);
  const rows = listed.map((type) => {
    const interval = type.interval?.map((end) => percent(end[mark])).join(" to ");
    const made = row("td", [swatch(type.swatch), type.name], `${percent(type.values[mark])}%`, ...(interval ? [`${interval}%`] : []));
    made.classList.toggle("chosen", type === main.layer);
    return made;
  });
  return element("table", row("th", "Type", "Proportion", ...(types[0].interval ? ["90% interval"] : [])), ...rows);
}

function factOf(layer, mark) {
  const value = layer.values[mark];
  if (layer.categories) return layer.categories[value] ?? "none";
  if (!Number.isFinite(value)) return "none";
  return layer.percent ? `${percent(value, 1)}%` : value.toLocaleString("en", Math.abs(value) < 100 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 });
}

function describe(mark) {
  for (const pane of panes) pane.ring(mark);
  if (mark === null) {
    const pooled = sizes ? ` The ${data.noun}s are too many to list, so each mark is the mean of a small square of them.` : "";
    readout.replaceChildren(element("p", `Point at a ${data.noun} to read it.${pooled}`));
    return;
  }
  const isFitted = layers.some((layer) => layer.swatch && Number.isFinite(layer.values[mark]));
  const reading = sizes?.[mark] > 1 ? `The mean of this and ${sizes[mark] - 1} ${data.noun}s around it.` : `Proportions of ${data.whole}.`;
  const facts = layers.filter((layer) => layer.menu !== "Types").map((layer) => row("td", layer.name, factOf(layer, mark)));
  readout.replaceChildren(
    element("b", names[mark]),
    element("p", isFitted ? reading : "Not fitted."),
    isFitted ? sharesOf(mark) : "",
    element("table", ...facts),
  );
}

// Drawing

function redraw() {
  view.resize(main.box.clientWidth);
  view.pan([0, 0]);
  owners = view.cover();
  for (const pane of shownPanes()) {
    pane.drawTissue();
    pane.drawMarks(owners);
  }
  describe(pinned);
}

let isDue = false;
function redrawSoon() {
  if (isDue) return;
  isDue = true;
  requestAnimationFrame(() => {
    isDue = false;
    redraw();
  });
}

function fade() {
  for (const pane of panes) pane.fade(control("image").value / 100, control("spots").value / 100);
}

/** A type stands beside its markers, and anything else beside the tissue image or the dominant type. */
function chooseLayer(isNewPanel = false) {
  const layer = layers[control("layer").value];
  const companion = layer.markers ?? (view.panel.image || layer === layers[0] ? null : layers[0]);
  const wasHidden = beside.figure.hidden;
  beside.figure.hidden = !companion && !view.panel.image;
  main.choose(layer);
  beside.choose(companion);
  fade();
  if (isNewPanel || wasHidden !== beside.figure.hidden) return redraw();
  for (const pane of shownPanes()) pane.drawMarks(owners);
  describe(pinned);
}

function choosePanel() {
  view.show(panels[control("panel").value]);
  pinned = null;
  control("image").parentElement.hidden = control("spots").parentElement.hidden = !view.panel.image;
  chooseLayer(true);
}

// Controls

function pin(mark) {
  pinned = mark;
  if (mark !== null && view.zoom > 1) {
    view.reveal(mark);
    redraw();
  }
  describe(mark);
}

function zoom(factor, about) {
  view.zoomBy(factor, about ?? (pinned === null ? undefined : view.toScreen(view.placeOf(pinned))));
  redrawSoon();
}

function find() {
  const wanted = control("find").value.trim();
  if (!wanted) return;
  const exact = names.indexOf(wanted);
  const mark = exact >= 0 ? exact : names.findIndex((name) => name.includes(wanted));
  if (mark < 0) {
    describe(null);
    readout.prepend(element("b", `No ${sizes ? "square" : data.noun} has that name.`));
    return;
  }
  const panel = panels.findIndex(({ end }) => mark < end);
  if (panels[panel] !== view.panel) {
    control("panel").value = panel;
    choosePanel();
  }
  pin(mark);
}

function onKey(event) {
  const direction = DIRECTIONS[event.key];
  const factor = { "+": ZOOM_STEP, "=": ZOOM_STEP, "-": 1 / ZOOM_STEP, 0: 0 }[event.key];
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (direction && event.shiftKey) {
    view.pan(direction.map((step, axis) => (-step * view.size[axis]) / 5));
    redrawSoon();
  } else if (direction) {
    pin(pinned === null ? view.markAt(view.size.map((side) => side / 2), Infinity) : view.neighbour(pinned, direction));
  } else if (factor !== undefined) {
    zoom(factor);
  } else if (event.key === "Escape") {
    pin(null);
  } else {
    return;
  }
  event.preventDefault();
}

/** One pointer pans or, if it hardly moves, chooses a spot; two pinch. */
function listen(box) {
  const pressed = new Map();
  let travel = 0;
  const placeOf = (event) => {
    const { left, top } = box.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  };
  const distance = (one, other) => Math.hypot(one[0] - other[0], one[1] - other[1]);
  box.onpointerdown = (event) => {
    box.setPointerCapture(event.pointerId);
    pressed.set(event.pointerId, placeOf(event));
    travel = pressed.size > 1 ? Infinity : 0;
  };
  box.onpointermove = (event) => {
    const now = placeOf(event);
    const before = pressed.get(event.pointerId);
    if (!before) return describe(view.markAt(now, 6) ?? pinned);
    pressed.set(event.pointerId, now);
    travel += distance(before, now);
    const other = [...pressed.values()].find((place) => place !== now);
    if (other) view.zoomBy(distance(now, other) / Math.max(1, distance(before, other)), other);
    else view.pan(now.map((at, axis) => at - before[axis]));
    redrawSoon();
  };
  box.onpointerup = (event) => {
    if (!pressed.delete(event.pointerId) || travel > 6) return;
    pinned = view.markAt(placeOf(event), 16);
    describe(pinned);
  };
  box.onpointercancel = (event) => pressed.delete(event.pointerId);
  box.onpointerleave = () => describe(pinned);
  box.ondblclick = (event) => zoom(2, placeOf(event));
  box.onkeydown = onKey;
  box.addEventListener("wheel", (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    zoom(Math.exp(-Math.max(-50, Math.min(50, event.deltaY)) / 100), placeOf(event));
  }, { passive: false });
}

for (const [menu, label] of Object.entries({ Types: "Cell types", Checks: "Checks", Annotations: "Annotations" })) {
  const options = layers.flatMap((layer, index) => (layer.menu === menu ? [new Option(layer.name, index)] : []));
  if (options.length) control("layer").append(Object.assign(element("optgroup", ...options), { label }));
}
control("panel").append(...panels.map((panel, index) => new Option(panel.name, index)));
control("panel").parentElement.hidden = panels.length < 2;
if (panels[0].image && (panels[0].square || panels[0].marks > 20_000)) control("spots").value = 75;
control("layer").onchange = () => chooseLayer();
control("panel").onchange = choosePanel;
control("image").oninput = control("spots").oninput = fade;
control("in").onclick = () => zoom(ZOOM_STEP);
control("out").onclick = () => zoom(1 / ZOOM_STEP);
control("whole").onclick = () => zoom(0);
control("find").onkeydown = (event) => void (event.key === "Enter" && find());
for (const pane of panes) listen(pane.box);

document.getElementById("no-explorer").remove();
explorer.hidden = false;
choosePanel();
new ResizeObserver(() => main.box.clientWidth > 0 && main.box.clientWidth !== view.size[0] && redrawSoon()).observe(main.box);
