// Keyboard shortcuts and copying. The server makes all HTML.
"use strict";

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
  let text = control.dataset.copy;
  if (!text) {
    const reply = await fetch(control.href).catch(() => null);
    const why = !reply ? "tapbench does not answer" : reply.status === 401 ? "the sign-in has ended" : `tapbench answered ${reply.status}`;
    if (!reply?.ok) return showStatus(`Nothing was copied: ${why}.`);
    text = await reply.text();
  }
  try {
    await navigator.clipboard.writeText(text);
    const masked = /^: '(Masked[^'\n]*)/.exec(text); // the first line that describe/curl.py writes
    showStatus(masked ? `Copied. ${masked[1]}` : "Copied.");
  } catch {
    // Browsers deny the clipboard to plain HTTP pages, except on loopback.
    if (control.href) location.assign(control.href);
    else showStatus("The browser does not allow copying here. Select the text instead.");
  }
});
