// Remembers the switch to raw text, opens the folds around a search hit, and follows a reply as it streams.
"use strict";

(() => {
  const FOLLOW_MS = 400;

  const rawSwitch = document.querySelector(".raw-switch input");
  if (rawSwitch) {
    rawSwitch.checked = sessionStorage.getItem("raw-text") === "true";
    rawSwitch.addEventListener("change", () => sessionStorage.setItem("raw-text", rawSwitch.checked));
  }

  const plain = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();

  // The link names the turn where the text should stand. A message that the agent changed stands in a later one.
  function findHit(phrase, words) {
    const turns = [...document.querySelectorAll(".turn")];
    const at = Math.max(0, turns.findIndex((turn) => `#${turn.id}` === location.hash));
    for (const turn of [...turns.slice(at), ...turns.slice(0, at).reverse()]) {
      for (const wanted of [[phrase], words]) {
        const parts = [...turn.querySelectorAll(".message, .call, .result, .reasoning, .fold, .tool")];
        const holders = parts.filter((part) => wanted.every((word) => plain(part.textContent).includes(word)));
        const innermost = holders.find((part) => !holders.some((other) => other !== part && part.contains(other)));
        if (innermost) return [innermost, wanted];
      }
    }
    return [];
  }

  function showHit(typed) {
    const phrase = plain(typed).replace(/^"(.+)"$/, "$1");
    const [hit, words] = findHit(phrase, phrase.match(/[\p{L}\p{N}]+/gu) ?? [phrase]);
    if (!hit) return;
    for (const fold of document.querySelectorAll("details")) {
      if (fold.contains(hit) || (hit.contains(fold) && words.some((word) => plain(fold.textContent).includes(word)))) fold.open = true;
    }
    hit.classList.add("found");
    const ranges = [];
    for (const walker = document.createTreeWalker(hit, NodeFilter.SHOW_TEXT); walker.nextNode(); ) {
      const node = walker.currentNode;
      for (const word of words) {
        const start = plain(node.data).indexOf(word);
        if (start < 0 || start + word.length > node.length) continue;
        const range = new Range();
        range.setStart(node, start);
        range.setEnd(node, start + word.length);
        ranges.push(range);
      }
    }
    CSS.highlights?.set("found", new Highlight(...ranges));
    hit.scrollIntoView();
    const first = ranges.find((range) => range.getBoundingClientRect().height);
    if (first) scrollBy(0, first.getBoundingClientRect().top - innerHeight / 3);
  }

  const typed = new URLSearchParams(location.search).get("find");
  if (typed) addEventListener("load", () => requestAnimationFrame(() => showHit(typed)));

  // Changes only the nodes that differ, so the reader keeps their focus, folds and sideways scroll.
  function update(old, fresh) {
    const [before, after] = [[...old.childNodes], [...fresh.childNodes]];
    after.forEach((node, at) => {
      const twin = before[at];
      if (!twin) old.append(node);
      else if (twin.nodeName !== node.nodeName || twin.className !== node.className || twin.href !== node.href) twin.replaceWith(node);
      else if (node.nodeType !== Node.TEXT_NODE) update(twin, node);
      else if (node.data.startsWith(twin.data)) twin.appendData(node.data.slice(twin.length));
      else twin.data = node.data;
    });
    before.slice(after.length).forEach((node) => node.remove());
  }

  async function follow(place) {
    const began = performance.now();
    try {
      if (!document.hidden) {
        const reply = await fetch(place.dataset.follow);
        if (reply.status !== 200) return location.reload(); // it has ended, or the page must say what is wrong
        const fresh = new DOMParser().parseFromString(await reply.text(), "text/html").body;
        const { bottom } = place.getBoundingClientRect();
        update(place, fresh);
        const grown = place.getBoundingClientRect().bottom;
        if (bottom > 0 && bottom <= innerHeight && grown > innerHeight) scrollBy(0, grown - innerHeight + 16);
      }
    } catch {
      showStatus("This page cannot update: tapbench does not answer.");
    }
    setTimeout(follow, Math.max(FOLLOW_MS, 4 * (performance.now() - began)), place); // a long reply is asked for less often
  }

  document.querySelectorAll("[data-follow]").forEach(follow);
})();
