// Keeps the list of recent trades current. The server draws the list, so no agent's text is handled here.
const PERIOD_MS = 3000;
const LONGEST_PERIOD_MS = 60000;
const list = document.getElementById("recent");
const toggle = document.getElementById("live");
let paused = false;
let latest = null;

function show(html) {
  const fresh = new DOMParser().parseFromString(html, "text/html").body;
  for (const trade of fresh.querySelectorAll("li[id]")) {
    trade.classList.toggle("arrived", !document.getElementById(trade.id));
  }
  list.replaceChildren(...fresh.childNodes);
}

function isInUse() {
  const selection = getSelection();
  return list.contains(document.activeElement) || (!selection.isCollapsed && list.contains(selection.anchorNode));
}

async function refresh(waitedMs) {
  let waitMs = PERIOD_MS;
  if (!paused && !document.hidden) {
    const html = await fetch(list.dataset.source, { signal: AbortSignal.timeout(10000) })
      .then((reply) => (reply.ok ? reply.text() : null))
      .catch(() => null);
    if (html === null) waitMs = Math.min(2 * waitedMs, LONGEST_PERIOD_MS);
    else if (html !== latest && !paused && !isInUse()) show((latest = html));
    if (!paused) setState(html === null ? "Reconnecting" : "Updating");
  }
  setTimeout(refresh, waitMs, waitMs);
}

function setState(state) {
  toggle.dataset.state = state;
  toggle.textContent = paused ? "Paused · resume" : `${state} · pause`;
}

toggle.addEventListener("click", () => {
  paused = !paused;
  setState(paused ? "Paused" : "Updating");
});
setState("Updating");
toggle.hidden = false;
setTimeout(refresh, PERIOD_MS, PERIOD_MS);
