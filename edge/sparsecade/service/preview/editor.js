// Drawing zones and counting lines, and the config's text for them. Nothing is sent to the service.
import { drawShapes } from "./overlay.js";

const MAX_CORNERS = 256;
const HINTS = {
  watched: "Click its corners in the picture. Once a camera has a zone to watch, it ignores what is outside.",
  ignored: "Click its corners in the picture. Nothing inside it is reported.",
  counting: "Click its two ends in the picture. Crossings count in each direction; people cross with their feet.",
};

const tableOf = (kind) => (kind === "counting" ? "lines" : "zones");
const tomlKey = (name) => (/^[\w-]+$/.test(name) ? name : JSON.stringify(name));
const alike = (first, second) => first.replaceAll(" ", "_").toLowerCase() === second.replaceAll(" ", "_").toLowerCase();

function isComplete({ kind, points }) {
  if (kind === "counting") return points.length === 2;
  if (points.length < 3) return false;
  const [[x, y], [u, v]] = points; // they differ, since a second click on a point adds none
  return points.some(([across, down]) => Math.abs((u - x) * (down - y) - (v - y) * (across - x)) > 1e-6);
}

function toml(camera, { kind, name, points }) {
  const list = `[${points.map(([x, y]) => `[${x}, ${y}]`).join(", ")}]`;
  const heading = `[cameras.${tomlKey(camera)}.${tableOf(kind)}.${tomlKey(name)}]`;
  const more = kind === "ignored" ? "ignore = true\n" : "";
  return `${heading}\n${kind === "counting" ? "points" : "polygon"} = ${list}\n${more}`;
}

export class Editor {
  #camera;
  #find;
  #finished = []; // shapes that "Add another" has put aside
  #points = [];
  #typedName = null;
  #copied = []; // they may be in the config already, though it has not been reloaded
  #config = { zones: [], lines: [], starter: null };

  constructor(camera, panel) {
    this.#camera = camera;
    this.#find = (selector) => panel.querySelector(selector);
    const on = (selector, type, change) =>
      this.#find(selector).addEventListener(type, (event) => {
        change(event);
        this.#find(".copy").textContent = "Copy";
        this.#show();
      });
    on(".picture", "click", (click) => this.#addPoint(click));
    on("[name=kind]", "change", () => this.#points.splice(this.#shape.kind === "counting" ? 2 : MAX_CORNERS));
    on("[name=title]", "input", (input) => (this.#typedName = input.target.value));
    on(".editor", "submit", (submit) => submit.preventDefault());
    on(".undo", "click", () => this.#undo());
    on(".another", "click", () => this.#startShape([...this.#finished, this.#shape]));
    on(".clear", "click", () => this.#startShape([]));
    this.#find(".copy").addEventListener("click", () => this.#copy());
  }

  // Take note of the config that runs. A drawing that has arrived there is done.
  follow({ zones, lines, starter }) {
    const config = { zones, lines, starter };
    if (this.#find(".editor").hidden || JSON.stringify(config) !== JSON.stringify(this.#config)) {
      this.#config = config;
      const arrived = ({ kind, name, points }) =>
        config[tableOf(kind)].some((each) => each.name === name && `${each.points}` === `${points}`);
      const shape = this.#shape;
      this.#finished = this.#finished.filter((each) => !arrived(each));
      if (arrived(shape)) this.#startShape(this.#finished);
      this.#find(".editor").hidden = false;
      this.#show();
    }
  }

  get #shape() {
    const name = this.#find("[name=title]").value.trim();
    return { kind: this.#find("[name=kind]").value, name, points: this.#points };
  }

  #addPoint(click) {
    const { left, top, width, height } = click.currentTarget.getBoundingClientRect();
    const fraction = (value) => Math.min(1, Math.max(0, Math.round(value * 100) / 100));
    const point = [fraction((click.clientX - left) / width), fraction((click.clientY - top) / height)];
    if (this.#points.some((each) => `${each}` === `${point}`)) return;
    this.#points.splice(this.#shape.kind === "counting" ? 1 : MAX_CORNERS - 1); // past the limit, the last one moves
    this.#points.push(point);
  }

  #undo() {
    if (this.#points.pop() || !this.#finished.length) return;
    const { kind, name, points } = this.#finished.pop();
    [this.#find("[name=kind]").value, this.#typedName, this.#points] = [kind, name, points];
  }

  #startShape(finished) {
    [this.#finished, this.#points, this.#typedName] = [finished, [], null];
  }

  #isTaken(kind, name, drawn) {
    const rivals = [...this.#config[tableOf(kind)], ...drawn.filter((each) => tableOf(each.kind) === tableOf(kind))];
    return rivals.some((each) => alike(each.name, name));
  }

  #freeName(kind) {
    const others = [...this.#finished, ...this.#copied.filter((each) => each.points !== this.#points)];
    for (let number = 1; ; number++) {
      const name = `${kind === "counting" ? "line" : "zone"}_${number}`;
      if (!this.#isTaken(kind, name, others)) return name;
    }
  }

  #fault({ kind, name }) {
    if (!/^[^\x00-\x1f\x7f]+$/.test(name)) return "Give it a name, on one line.";
    return this.#isTaken(kind, name, this.#finished) ? "This camera has that name already. Choose another." : "";
  }

  #show() {
    const field = this.#find("[name=title]");
    const name = this.#typedName ?? this.#freeName(this.#shape.kind);
    if (field.value !== name) field.value = name;
    const shape = this.#shape;
    const fault = this.#fault(shape);
    const ready = isComplete(shape) && !fault;
    const shapes = ready ? [...this.#finished, shape] : this.#finished;
    const { starter } = this.#config;
    const tables = shapes.map((each) => toml(this.#camera, each));
    // The empty line keeps the text apart from a config whose last line has no end.
    const start = starter ? `[cameras.${tomlKey(this.#camera)}]\n${starter}\n` : "";
    this.#find("pre").textContent = [start, ...tables].join("\n");
    this.#find(".hint").textContent = fault || HINTS[shape.kind];
    this.#find(".hint").classList.toggle("bad", Boolean(fault));
    this.#find(".result").hidden = this.#find(".copy").disabled = !shapes.length || (!ready && shape.points.length > 0);
    this.#find(".configured").hidden = Boolean(starter);
    this.#find(".unsaved").hidden = !starter;
    this.#find(".another").disabled = !ready;
    this.#find(".undo").disabled = this.#find(".clear").disabled = !shapes.length && !shape.points.length;
    const sketched = [...this.#finished, shape].map(({ name, points }) => ({ look: "draft", points, text: name }));
    drawShapes(this.#find(".sketch"), sketched);
  }

  // Over plain HTTP from another device there is no navigator.clipboard, but a selection can still be copied.
  async #copy() {
    this.#copied.push(...this.#finished, ...(isComplete(this.#shape) ? [this.#shape] : []));
    getSelection().selectAllChildren(this.#find("pre"));
    const done = navigator.clipboard
      ? await navigator.clipboard.writeText(this.#find("pre").textContent).then(() => true, () => false)
      : document.execCommand("copy");
    this.#find(".copy").textContent = done ? "Copied" : "Selected";
  }
}
