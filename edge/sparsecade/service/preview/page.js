// The token, the status and each camera's panel. All that the service sends is shown as text, never as markup.
import { Editor } from "./editor.js";
import { setText, showEvents } from "./events.js";
import { drawShapes, shapesOf } from "./overlay.js";

const PICTURE_MS = 120;
const STATE_MS = 1000;
const STATES = { starting: "Waiting for the first picture…", paused: "Paused.", ended: "The recording has ended." };
const panels = new Map();
const find = (selector, parent = document) => parent.querySelector(selector);
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// A link may carry the token after "#token=", a part that browsers do not send. A "%" in it may be the token's own,
// or an escape made by the link's author or by the browser, so each reading is tried.
async function takeTokenFromLink() {
  if (!location.hash.startsWith("#token=")) return;
  const text = location.hash.slice("#token=".length);
  history.replaceState(null, "", location.pathname);
  const decoded = (escapes) => text.replace(escapes, (_, hex) => String.fromCharCode(parseInt(hex, 16))).trim();
  const readings = [decoded(/%([0-9a-f]{2})/gi), decoded(/%(20|22|3C|3E|60)/g), text];
  for (const token of new Set(readings)) {
    sessionStorage.token = token;
    if ((await get("health").catch(() => null))?.status !== 401) return;
  }
}

// A token with other characters than these is wrong, and could not be put in a header.
function get(path) {
  const { token = "" } = sessionStorage;
  const headers = /^[!-~]{1,512}$/.test(token) ? { Authorization: `Bearer ${token}` } : {};
  return fetch(path, { headers, signal: AbortSignal.timeout(10000) });
}

function setStatus(text, mood = "") {
  setText(find("#status"), text);
  find("#status").className = mood;
}

async function showPicture(name, panel, editor) {
  const response = await get(`frame?camera=${encodeURIComponent(name)}`);
  if (!response.ok) return false;
  const frame = await response.json();
  find("img", panel).src = `data:image/jpeg;base64,${frame.jpeg}`;
  await find("img", panel).decode();
  panel.style.setProperty("--aspect", frame.size[0] / frame.size[1]);
  drawShapes(find(".overlay", panel), shapesOf(frame));
  editor.follow(frame);
  return true;
}

// A hidden tab asks for nothing, so the device encodes nothing.
async function showPictures(name, panel) {
  const editor = new Editor(name, panel);
  while (panel.isConnected) {
    if (!document.hidden) {
      const shown = panel.dataset.state === "up" && (await showPicture(name, panel, editor).catch(() => false));
      find(".live", panel).hidden = !shown;
    }
    await sleep(PICTURE_MS);
  }
}

function describeCamera(camera) {
  if (camera.state !== "up" || !camera.size) return camera.error ?? STATES[camera.state] ?? camera.state;
  const counts = (table) => Object.entries(table ?? {}).map(([name, count]) => `${name}: ${count}`);
  const crossings = (totals) => Object.entries(totals).map(([direction, count]) => `${count} ${direction}`);
  const lines = Object.entries(camera.lines ?? {}).map(([name, totals]) => `${name}: ${crossings(totals).join(", ")}`);
  const speed = `${camera.size.join("×")}, ${camera.fps} frames/s, ${camera.scan_ms} ms a scan`;
  return [...counts(camera.labels ?? { tracked: camera.count }), ...counts(camera.zones), ...lines, speed].join(" · ");
}

function setCamera(panel, state, text) {
  panel.dataset.state = state;
  setText(find(".state", panel), text);
}

function showCameras(cameras) {
  for (const [name, panel] of panels) {
    if (!Object.hasOwn(cameras, name)) {
      panel.remove();
      panels.delete(name);
    }
  }
  for (const [name, camera] of Object.entries(cameras)) {
    const panel = panels.get(name) ?? find("#camera").content.firstElementChild.cloneNode(true);
    setCamera(panel, camera.state, describeCamera(camera));
    if (!panels.has(name)) {
      panels.set(name, panel);
      find("h2", panel).textContent = name;
      find("#cameras").append(panel);
      showPictures(name, panel);
    }
  }
}

function showHealth({ device, problems, cameras }) {
  setText(find("#device"), device);
  const named = (state) => Object.keys(cameras).filter((name) => cameras[name].state === state).join(", ");
  if (problems.length) setStatus(problems.join("\n"), "bad");
  else if (named("starting")) setStatus(`Waiting for the first picture from ${named("starting")}.`);
  else if (named("paused")) setStatus(`Paused: ${named("paused")}.`);
  else setStatus("All is well.", "good");
  showCameras(cameras);
}

async function showState() {
  let state;
  try {
    const response = await get("state");
    state = response.status === 401 ? null : await response.json();
  } catch {
    for (const panel of panels.values()) setCamera(panel, "unknown", "No picture and no counts.");
    return setStatus("The service does not answer.", "bad");
  }
  find("#login").hidden = Boolean(state);
  find("main").hidden = !state;
  if (state) {
    showHealth(state.health);
    showEvents(find("#events"), state.events);
  } else {
    showCameras({});
    setStatus(`${sessionStorage.token ? "That token is wrong. " : ""}Enter the token from the config.`, "bad");
  }
}

find("#login").addEventListener("submit", (submit) => {
  submit.preventDefault();
  sessionStorage.token = find("#token").value.trim();
  showState();
});
addEventListener("hashchange", takeTokenFromLink);

await takeTokenFromLink();
for (;;) {
  if (!document.hidden) await showState();
  await sleep(STATE_MS);
}
