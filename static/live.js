// Keeps part of a page current. The server draws it, so no agent's text is handled here.
const LONGEST_PERIOD_MS = 60000;
const toggle = document.getElementById("live");
let paused = false;

// Changes only what differs, so that focus, a selection and an opened fold all survive an update.
function patch(old, fresh) {
  if (old === toggle || old.isEqualNode(fresh)) return;
  let next = old.firstChild;
  for (const node of [...fresh.childNodes]) {
    let match = next;
    while (match && node.id && match.id !== node.id) match = match.nextSibling;
    if (!match || match.nodeName !== node.nodeName || match.id !== node.id) {
      if (node.nodeName === "LI") node.classList.add("arrived");
      old.insertBefore(node, next);
      continue;
    }
    while (next !== match) next = remove(next);
    next = match.nextSibling;
    if (node.nodeType === Node.ELEMENT_NODE) {
      if (match !== toggle) copyAttributes(match, node);
      patch(match, node);
    } else if (match.data !== node.data) match.data = node.data;
  }
  while (next) next = remove(next);
}

function remove(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}

function copyAttributes(old, fresh) {
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || name === "hidden" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
}

async function refresh(waitedMs) {
  const { source, target, period } = toggle.dataset;
  let waitMs = period * 1000;
  if (!paused && !document.hidden) {
    const html = await fetch(source, { signal: AbortSignal.timeout(10000) })
      .then((reply) => (reply.ok ? reply.text() : null))
      .catch(() => null);
    if (html === null) waitMs = Math.min(2 * waitedMs, LONGEST_PERIOD_MS);
    else if (!paused) {
      const fresh = new DOMParser().parseFromString(html, "text/html");
      patch(document.getElementById(target), fresh.getElementById(target) ?? fresh.body);
    }
    if (!paused) setState(html === null ? "Reconnecting" : "Updating");
  }
  if (toggle.isConnected) setTimeout(refresh, waitMs, waitMs);
}

function setState(state) {
  toggle.dataset.state = state;
  toggle.textContent = paused ? "Paused · resume" : `${state} · pause`;
}

if (toggle) {
  toggle.addEventListener("click", () => {
    paused = !paused;
    setState(paused ? "Paused" : "Updating");
  });
  setState("Updating");
  toggle.hidden = false;
  setTimeout(refresh, toggle.dataset.period * 1000, toggle.dataset.period * 1000);
}

// After Back, a browser keeps what was chosen in the filters, though the rows are those from before.
addEventListener("pageshow", () => document.querySelector(".controls")?.reset());
