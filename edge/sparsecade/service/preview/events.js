// The list of recent events. Rows that stay are left alone, so that a selection in them survives.
const DATE = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

function details(event) {
  const object = [event.label, event.track === null ? "" : `#${event.track}`].filter(Boolean).join(" ");
  const crossing = event.line && `${event.line}: ${event.direction}`;
  const duration = event.duration === undefined ? "" : `${event.duration.toFixed(1)} s`;
  return [event.name, object, crossing || event.zone, duration, event.reason].filter(Boolean).join(", ");
}

function newRow(event) {
  const row = document.createElement("li");
  row.dataset.id = event.id;
  row.append(...["time", "span", "b", "span"].map((kind) => document.createElement(kind)));
  row.firstChild.dateTime = event.time;
  return row;
}

export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

export function showEvents(list, events) {
  const ids = new Set(events.map((event) => event.id));
  for (const row of [...list.children]) if (!ids.has(row.dataset.id)) row.remove();
  events.forEach((event, index) => {
    if (list.children[index]?.dataset.id !== event.id) list.insertBefore(newRow(event), list.children[index] ?? null);
    // An event's text can change: a person who was removed leaves it.
    const texts = [DATE.format(new Date(event.time)), event.camera, event.event, details(event)];
    texts.forEach((text, column) => setText(list.children[index].children[column], text));
  });
}
