// Keyboard shortcuts, copying, and pages that update by themselves. The server makes all HTML.
"use strict";

const REFRESH_MS = 2000;
let statusTimer;

function showStatus(text) {
  const status = document.getElementById("status");
  status.textContent = text;
  clearTimeout(statusTimer);
  statusTimer = setTimeout(() => (status.textContent = ""), 8000);
}

function stepThroughTurns(by) {
  const turns = [...document.querySelectorAll(".turn")];
  const current = turns.indexOf(document.activeElement.closest(".turn") ?? document.querySelector(".turn:target"));
  const next = turns[current + by];
  next?.focus({ preventScroll: true });
  next?.scrollIntoView();
}

document.addEventListener("keydown", (event) => {
  const typing = event.target.matches("input:not([type=radio], [type=checkbox]), textarea");
  if (typing && event.key === "Escape") event.target.blur();
  if (typing || event.ctrlKey || event.metaKey || event.altKey) return;
  const key = event.key.toLowerCase();
  const control = [...document.querySelectorAll("[data-key]")].find((each) => each.dataset.key === key);
  if (control) {
    event.preventDefault();
    if (control.matches("input")) control.focus();
    else if (!event.repeat) control.click(); // a held key must not vote on pairs that nobody has read
  } else if (key === "j" || key === "k") {
    stepThroughTurns(key === "j" ? 1 : -1);
  }
});

document.addEventListener("click", async (event) => {
  const control = event.target.closest("[data-copy]");
  if (!control) return;
  event.preventDefault();
  try {
    await navigator.clipboard.writeText(control.dataset.copy || (await (await fetch(control.href)).text()));
    showStatus("Copied.");
  } catch {
    // Browsers deny the clipboard to plain HTTP pages, except on loopback.
    if (control.href) location.assign(control.href);
    else showStatus("The browser does not allow copying here. Select the text instead.");
  }
});

// Only what changed is replaced, and the reader keeps their focus, open <details> and sideways scroll.
function replace(old, fresh) {
  for (const details of old.querySelectorAll("details[open][id]")) {
    fresh.querySelector(`#${CSS.escape(details.id)}`)?.setAttribute("open", "");
  }
  const selection = getSelection();
  if (old.isEqualNode(fresh) || (!selection.isCollapsed && selection.containsNode(old, true))) return;
  const focused = old.contains(document.activeElement) && document.activeElement.href;
  const scrolled = [...old.querySelectorAll(".scroll")].map((each) => each.scrollLeft);
  old.replaceWith(fresh);
  fresh.querySelectorAll(".scroll").forEach((each, at) => (each.scrollLeft = scrolled[at] ?? 0));
  if (focused) [...fresh.querySelectorAll("a")].find((link) => link.href === focused)?.focus({ preventScroll: true });
}

async function refresh() {
  const old = document.querySelector("[data-live]");
  if (!old) return;
  try {
    if (!document.hidden) {
      const reply = await fetch(location.href);
      if (!reply.ok) throw new Error(reply.statusText);
      const fresh = new DOMParser().parseFromString(await reply.text(), "text/html").querySelector("[data-live]");
      if (!fresh) return location.reload();
      const [before, after] = [[...old.children], [...fresh.children]];
      if (before.length === after.length) before.forEach((section, at) => replace(section, after[at]));
      else replace(old, fresh);
    }
  } catch {
    showStatus("This page cannot update: tapbench does not answer.");
  }
  setTimeout(refresh, REFRESH_MS);
}
setTimeout(refresh, REFRESH_MS);
