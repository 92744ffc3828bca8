// Boxes, zones and lines over the picture. Points are fractions of the frame, and names are the browser's own text.

function svgElement(kind, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", kind);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

// It stands on the shape's top left point, and stays inside the picture.
function tag({ look, points, text }) {
  const [x, y] = points.reduce((best, point) => (point[0] + point[1] < best[0] + best[1] ? point : best));
  const element = Object.assign(document.createElement("span"), { className: `tag ${look}`, textContent: text });
  element.style.left = `${100 * x}%`;
  element.style.top = `max(0px, ${100 * y}% - 1.45em)`;
  element.style.translate = `min(0px, ${100 * (1 - x)}cqw - 100%)`;
  return element;
}

// A shape has `look` (its CSS class), `points`, and perhaps `text`.
export function drawShapes(layer, shapes) {
  const svg = svgElement("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none" });
  for (const { look, points } of shapes) {
    svg.append(svgElement("polygon", { class: look, points: points.join(" ") }));
    if (look === "draft") {
      svg.append(svgElement("path", { class: "draft corner", d: points.map((point) => `M${point}h0`).join("") }));
    }
  }
  layer.replaceChildren(svg, ...shapes.filter((shape) => shape.text && shape.points.length).map(tag));
}

export function shapesOf({ size: [width, height], regions, zones, lines, detections }) {
  const corners = ([x, y, w, h]) =>
    [[x, y], [x + w, y], [x + w, y + h], [x, y + h]].map(([across, down]) => [across / width, down / height]);
  // A scan of the whole frame gets an outline only, or the picture would flash.
  const regionLook = ([, , w, h]) => (w >= width && h >= height ? "scanned whole" : "scanned");
  const caption = ({ label, track, name, score }) =>
    [name ?? label, track === null ? "" : `#${track}`, score.toFixed(2)].filter(Boolean).join(" ");
  return [
    ...regions.map((region) => ({ look: regionLook(region), points: corners(region) })),
    ...zones.map(({ name, points, ignore }) => ({ look: ignore ? "ignored" : "watched", points, text: name })),
    ...lines.map(({ name, points }) => ({ look: "counting", points, text: name })),
    ...detections.map((found) => ({ look: "found", points: corners(found.box), text: caption(found) })),
  ];
}
