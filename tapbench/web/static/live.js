// Pages that update by themselves. Each changed child of `data-live` is replaced, and the reader keeps their place:
// the focus, the folds, what is chosen in a form, and how far a table is scrolled.
"use strict";

{
  const REFRESH_MS = 2000;
  const KEPT = "summary, a[href], button, input:not([type=hidden]), select, textarea, .scroll, pre, [tabindex]";
  const STORED = `tapbench place ${location.pathname}`;
  const asServed = new WeakMap();

  // What tells an element from its neighbours, even when rows move and counts change.
  const describe = (element) => {
    const hidden = [...(element.form?.querySelectorAll("[type=hidden]") ?? [])].map((each) => each.value);
    const form = element.form && [element.form.dataset.api, hidden];
    const words = element.matches("summary, button") && !element.parentElement.id && element.textContent.replace(/[\d,.]+/g, "");
    const choice = element.matches("[type=radio], [type=checkbox]") && element.value;
    return JSON.stringify([element.tagName, element.closest("[id]")?.id, element.getAttribute("href"), element.name, form, words, choice]);
  };

  const byKey = (root) => {
    const counts = new Map();
    const keyed = (element) => {
      const key = describe(element);
      counts.set(key, (counts.get(key) ?? 0) + 1);
      return [key + counts.get(key), element];
    };
    return new Map([...root.querySelectorAll(KEPT)].map(keyed));
  };

  const stateOf = (element) => ({
    focused: element === document.activeElement,
    open: element.matches("summary") ? element.parentElement.open : undefined,
    value: element.matches("input, select, textarea") ? element.value : undefined,
    checked: element.checked,
    scrolled: [element.scrollLeft, element.scrollTop],
  });

  const placeIn = (root) => Object.fromEntries([...byKey(root)].map(([key, element]) => [key, stateOf(element)]));

  const restore = (root, place) => {
    const known = [...byKey(root)].filter(([key]) => key in place).map(([key, element]) => [element, place[key]]);
    for (const [element, { open, value, checked }] of known) {
      if (open !== undefined) element.parentElement.open = open;
      if (value !== undefined) element.value = value;
      if (checked !== undefined) element.checked = checked;
    }
    makeScrollersFocusable(root);
    for (const [element, { focused, scrolled }] of known) {
      if (scrolled.some(Boolean)) element.scrollTo(...scrolled);
      if (focused) element.focus({ preventScroll: true });
    }
  };

  const isInUse = (part) => {
    const [selection, active] = [getSelection(), document.activeElement];
    const isTyping = part.contains(active) && active.matches("select, textarea, input:not([type=radio], [type=checkbox])");
    return isTyping || part.querySelector("[aria-busy=true]") || (!selection.isCollapsed && selection.containsNode(part, true));
  };

  const noteAsServed = (live) => [live, ...live.children].forEach((part) => asServed.set(part, part.outerHTML));

  const replace = (old, fresh) => {
    if (asServed.get(old) === asServed.get(fresh) || isInUse(old)) return;
    const [place, hadFocus] = [placeIn(old), old.contains(document.activeElement)];
    old.replaceWith(fresh);
    restore(fresh, place);
    if (hadFocus && !fresh.contains(document.activeElement)) {
      fresh.tabIndex = -1; // what had the focus is gone, and Tab goes on from here
      fresh.focus({ preventScroll: true });
    }
  };

  const reloadInPlace = () => {
    try {
      sessionStorage.setItem(STORED, JSON.stringify(placeIn(document.querySelector("main"))));
    } finally {
      location.reload();
    }
  };

  const refresh = async () => {
    try {
      if (!document.hidden) {
        const reply = await fetch(location.href);
        if (reply.status === 401) return showStatus("The sign-in has ended, so this page has stopped updating.");
        if (!reply.ok) throw new Error(reply.statusText);
        const old = document.querySelector("[data-live]");
        const fresh = new DOMParser().parseFromString(await reply.text(), "text/html").querySelector("[data-live]");
        if (!fresh) return reloadInPlace();
        noteAsServed(fresh);
        const [before, after] = [[...old.children], [...fresh.children]];
        if (before.length === after.length) before.forEach((part, at) => replace(part, after[at]));
        else replace(old, fresh);
      }
    } catch {
      showStatus("This page cannot update: tapbench does not answer.");
    }
    setTimeout(refresh, REFRESH_MS);
  };

  const live = document.querySelector("[data-live]");
  if (live) {
    noteAsServed(live);
    setTimeout(refresh, REFRESH_MS);
  }
  try {
    const place = JSON.parse(sessionStorage.getItem(STORED));
    sessionStorage.removeItem(STORED);
    if (place) restore(document.querySelector("main"), place);
  } catch {
    // The browser allows no storage.
  }
}
