// Buttons that enlarge any figure, and save it as SVG or PNG.

const PNG_DPI = 300;

/** A figure as an SVG element that needs nothing else. One that a script draws has a method `drawing`. */
function standalone(figure) {
  if (figure.drawing) return figure.drawing();
  const svg = figure.querySelector("svg").cloneNode(true);
  svg.removeAttribute("class");
  svg.removeAttribute("style");
  const ids = new Set([...svg.querySelectorAll("use")].map((use) => use.href.baseVal.slice(1)));
  svg.prepend(...[...ids].map((id) => {
    const definition = document.createElementNS(svg.namespaceURI, "defs");
    definition.append(document.getElementById(id).cloneNode());
    return definition;
  }));
  return svg;
}

const titleOf = (figure) => figure.querySelector("figcaption b").textContent;
const svgFile = (svg) => new Blob([new XMLSerializer().serializeToString(svg)], { type: "image/svg+xml" });

async function pngFile(svg) {
  const image = new Image();
  image.src = URL.createObjectURL(svgFile(svg));
  await image.decode();
  const canvas = document.createElement("canvas");
  canvas.width = Math.ceil((image.width * PNG_DPI) / 96);
  canvas.height = Math.ceil((image.height * PNG_DPI) / 96);
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  URL.revokeObjectURL(image.src);
  return new Promise((resolve) => canvas.toBlob(resolve));
}

async function save(figure, ending, toFile) {
  const link = document.createElement("a");
  const words = titleOf(figure).match(/[\p{L}\p{N}]+/gu) ?? ["figure"];
  link.download = `${words.join("-").slice(0, 80)}.${ending}`;
  link.href = URL.createObjectURL(await toFile(standalone(figure)));
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

function button(text, label, action) {
  return Object.assign(document.createElement("button"), { textContent: text, ariaLabel: label, onclick: action });
}

function enlarge(figure) {
  const dialog = document.createElement("dialog");
  const heading = document.createElement("p");
  heading.append(titleOf(figure), button("Close", "Close", () => dialog.close()));
  // A tall plot scrolls, since fitting it into the window could make it smaller than it was.
  const svg = standalone(figure);
  const { width, height } = svg.viewBox.baseVal;
  const fitted = Math.min(innerWidth - 64, ((innerHeight - 90) * width) / height);
  svg.style.width = `${Math.max(1.25 * width, fitted)}px`;
  dialog.append(heading, svg);
  dialog.ariaLabel = titleOf(figure);
  document.body.append(dialog);
  dialog.showModal();

  // Back closes it too. A page in a frame, as in a notebook, leaves the history alone.
  const hasEntry = window === top;
  const onBack = () => dialog.close("back");
  if (hasEntry) history.pushState(null, "");
  addEventListener("popstate", onBack);
  dialog.onclose = () => {
    removeEventListener("popstate", onBack);
    dialog.remove();
    if (hasEntry && dialog.returnValue !== "back") history.back();
  };
}

for (const figure of document.querySelectorAll("figure:has(.plot), figure.pane")) {
  const tools = Object.assign(document.createElement("div"), { className: "tools" });
  if (!figure.matches(".pane")) tools.append(button("Enlarge", "Enlarge", () => enlarge(figure)));
  tools.append(
    button("SVG", "Save as SVG", () => save(figure, "svg", svgFile)),
    button("PNG", "Save as PNG", () => save(figure, "png", pngFile)),
  );
  figure.append(tools);
}
