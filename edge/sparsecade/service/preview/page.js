// Everything from the service reaches the page through textContent, so names stay text.
const PICTURE_MS = 120;
const STATE_MS = 1000;
const panels = new Map();
const find = (selector, parent = document) => parent.querySelector(selector);
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// A link may carry the token after "#token=", a part that browsers do not send.
if (location.hash.startsWith("#token=")) {
  sessionStorage.token = decodeURIComponent(location.hash.slice("#token=".length));
  history.replaceState(null, "", location.pathname);
}

function get(path) {
  const headers = sessionStorage.token ? { Authorization: `Bearer ${sessionStorage.token}` } : {};
  return fetch(path, { headers, signal: AbortSignal.timeout(10000) });
}

function setStatus(text, bad) {
  find("#status").textContent = text;
  find("#status").classList.toggle("bad", bad);
}

function addZoneEditor(name, panel) {
  const corners = [];
  const key = /^[\w-]+$/.test(name) ? name : JSON.stringify(name);
  const onClick = (selector, change) =>
    find(selector, panel).addEventListener("click", (click) => {
      change(click);
      const polygon = corners.map(([x, y]) => `[${x}, ${y}]`).join(", ");
      find("polygon", panel).setAttribute("points", corners.join(" "));
      find("path", panel).setAttribute("d", corners.map((corner) => `M${corner}h0`).join(""));
      find("pre", panel).textContent = `[cameras.${key}.zones.new_zone]\npolygon = [${polygon}]`;
      find(".zone", panel).hidden = corners.length === 0;
    });
  onClick(".picture", (click) => {
    const { left, top, width, height } = click.currentTarget.getBoundingClientRect();
    const fraction = (value) => Math.min(1, Math.max(0, Math.round(value * 100) / 100));
    corners.push([fraction((click.clientX - left) / width), fraction((click.clientY - top) / height)]);
  });
  onClick(".undo", () => corners.pop());
  onClick(".clear", () => corners.splice(0));
}

// A hidden tab asks for nothing, so the device encodes nothing.
async function showPictures(name, panel) {
  const image = find("img", panel);
  while (panel.isConnected) {
    if (!document.hidden && panel.dataset.state === "up") {
      const blob = await get(`picture?camera=${encodeURIComponent(name)}`)
        .then((response) => (response.ok ? response.blob() : null))
        .catch(() => null);
      if (blob) {
        const old = image.src;
        image.src = URL.createObjectURL(blob);
        await image.decode().catch(() => {});
        URL.revokeObjectURL(old);
      }
      image.parentElement.hidden = !blob;
    } else if (!document.hidden) {
      image.parentElement.hidden = true;
    }
    await sleep(PICTURE_MS);
  }
}

function describeCamera(camera) {
  if (camera.state !== "up") return camera.error ?? camera.state;
  const zones = Object.entries(camera.zones).map(([zone, count]) => `${zone}: ${count}`);
  const speed = `${camera.size.join("×")}, ${camera.fps} frames/s, ${camera.scan_ms} ms a scan`;
  return [`${camera.count} tracked`, ...zones, speed].join(" · ");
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
    panel.dataset.state = camera.state;
    find(".state", panel).textContent = describeCamera(camera);
    find(".hint", panel).hidden = camera.state !== "up";
    if (!panels.has(name)) {
      panels.set(name, panel);
      find("h2", panel).textContent = name;
      find("#cameras").append(panel);
      addZoneEditor(name, panel);
      showPictures(name, panel);
    }
  }
}

function eventRow(event) {
  const row = document.createElement("tr");
  const duration = event.duration === undefined ? null : `${event.duration.toFixed(1)} s`;
  const details = [event.name, event.zone, duration, event.reason].filter(Boolean).join(", ");
  for (const text of [new Date(event.time).toLocaleTimeString(), event.camera, event.event, event.track, details]) {
    row.insertCell().textContent = text;
  }
  return row;
}

async function showState() {
  try {
    const response = await get("state");
    find("#login").hidden = response.status !== 401;
    find("main").hidden = !response.ok;
    if (response.status === 401) {
      showCameras({});
      return setStatus(sessionStorage.token ? "That token is wrong." : "Enter the token from the config.", true);
    }
    const { health, events } = await response.json();
    find("#device").textContent = health.device;
    setStatus(health.problems.join("\n") || "All is well.", health.problems.length > 0);
    showCameras(health.cameras);
    find("#events").replaceChildren(...events.map(eventRow));
  } catch {
    setStatus("The service does not answer.", true);
  }
}

find("#login").addEventListener("submit", (submit) => {
  submit.preventDefault();
  sessionStorage.token = find("#token").value;
  showState();
});

for (;;) {
  if (!document.hidden) await showState();
  await sleep(STATE_MS);
}
