// Forms that post to the JSON API, and the drafts that keep what was typed into them until it is saved.
//
// `data-draft` names what a form is about, such as one pair of answers. Such a form has autocomplete="off", since on Back
// the browser would put the old values into whichever form now stands in its place.
"use strict";

{
  const typedHere = new Set();
  const draftKey = (subject, rater = document.querySelector("form.rater").elements.rater.defaultValue) =>
    `tapbench draft ${JSON.stringify([rater, subject])}`;
  const fieldKey = (control) => `${control.dataset.within ?? ""} ${control.name}`.trim();
  // A tick is never restored: a target that starts a server runs only when the user has just chosen it.
  const drafted = (form) => [...form.elements].filter((each) => each.name && !each.matches("button, [type=hidden], [type=checkbox]"));

  const readDraft = (subject) => {
    try {
      return JSON.parse(localStorage.getItem(draftKey(subject))) ?? {};
    } catch {
      return {}; // the browser allows no storage
    }
  };

  const writeDraft = (subject, draft, rater) => {
    try {
      if (Object.keys(draft).length) localStorage.setItem(draftKey(subject, rater), JSON.stringify(draft));
      else localStorage.removeItem(draftKey(subject, rater));
    } catch {
      showStatus("The browser cannot keep a draft. Save before you leave this page.");
    }
  };

  for (const form of document.querySelectorAll("form[data-draft]")) {
    const draft = readDraft(form.dataset.draft);
    for (const control of drafted(form).filter((each) => fieldKey(each) in draft)) {
      if (control.type === "radio") control.checked = control.value === draft[fieldKey(control)];
      else control.value = draft[fieldKey(control)];
      if (control.value) control.closest("details")?.setAttribute("open", "");
    }
  }

  document.addEventListener("input", ({ target }) => {
    const subject = target.form?.dataset.draft;
    if (!subject || !drafted(target.form).includes(target)) return;
    typedHere.add(subject);
    writeDraft(subject, { ...readDraft(subject), [fieldKey(target)]: target.value });
  });

  // Someone who notices the wrong name after typing takes their words along.
  document.addEventListener("rater-changed", ({ detail: rater }) => {
    for (const subject of rater ? typedHere : []) {
      const draft = readDraft(subject);
      writeDraft(subject, {});
      writeDraft(subject, draft, rater);
    }
  });

  const dropDraft = (form) => {
    const draft = readDraft(form.dataset.draft);
    for (const control of drafted(form)) delete draft[fieldKey(control)];
    writeDraft(form.dataset.draft, draft);
  };

  // Undo answers with what it removed, which becomes the pair's draft.
  const handBack = (subject, { note, scores }) => {
    const fields = Object.entries(scores).flatMap(([side, own]) => Object.entries(own).map(([name, score]) => [`scores ${side} ${name}`, `${score}`]));
    writeDraft(subject, { ...Object.fromEntries(fields), ...(note ? { note } : {}) });
  };

  // `data-within` names the objects that hold a control, as in "scores a". `data-list` makes it an item of a list, or
  // with a separator as its value, several. Boxes of which none is ticked give an empty list, which is not the default.
  // Other empty controls are left out, but for those with `data-even-empty`.
  const bodyOf = (form, submitter) => {
    const body = {};
    for (const control of form.elements) {
      const { within, list } = control.dataset;
      if (control.type === "checkbox" && list !== undefined) body[control.name] ??= [];
      const unchosen = control.matches("button") ? control !== submitter : /radio|checkbox/.test(control.type) && !control.checked;
      const texts = list ? control.value.split(new RegExp(list)).map((each) => each.trim()) : [control.value];
      for (const text of control.name && !unchosen ? texts.filter((each) => each || "evenEmpty" in control.dataset) : []) {
        const holder = (within?.split(" ") ?? []).reduce((outer, name) => (outer[name] ??= {}), body);
        const value = "number" in control.dataset ? Number(text) : "flag" in control.dataset ? true : text;
        holder[control.name] = list === undefined ? value : [...(holder[control.name] ?? []), value];
      }
    }
    return body;
  };

  const showProblem = (form, text) => {
    const place = form.querySelector(".problem");
    if (place) place.textContent = text;
    if (text) showStatus(text); // this is what a screen reader announces
  };

  document.addEventListener("submit", async (event) => {
    const form = event.target;
    if (!form.dataset.api) return;
    event.preventDefault();
    if (form.ariaBusy) return;
    form.ariaBusy = "true";
    showProblem(form, "");
    try {
      const body = JSON.stringify(bodyOf(form, event.submitter));
      const headers = { "content-type": "application/json", "x-tapbench-form": "1" };
      const reply = await fetch(event.submitter?.dataset.api ?? form.dataset.api, { method: "POST", headers, body });
      const answer = await reply.json();
      if (reply.ok && form.dataset.draft) dropDraft(form);
      if (reply.ok && form.dataset.handsBack) handBack(form.dataset.handsBack, answer);
      if (reply.ok && "reload" in form.dataset) return location.reload();
      if (reply.ok && !form.dataset.done) {
        return location.assign(event.submitter?.dataset.then ?? form.dataset.then ?? `/-/run/${answer.run_id}`);
      }
      if (reply.ok) showStatus(form.dataset.done);
      else showProblem(form, answer.error);
    } catch {
      showProblem(form, "tapbench does not answer. Is it still running?");
    }
    form.ariaBusy = null;
  });

  // Back may bring a page out of the browser's memory, with a vote or a rater that is no longer the latest.
  addEventListener("pageshow", (event) => event.persisted && location.reload());
}
