// Asks for the token again when the sign-in has ended, without leaving the page, so that nothing typed is lost.
//
// Every script's fetch goes through here. A refused request is sent again once the user has signed in.
"use strict";

{
  const plainFetch = window.fetch.bind(window);
  const dialog = document.getElementById("sign-in");
  const form = dialog.querySelector("form");
  let asking;

  const signedIn = () =>
    (asking ??= new Promise((resolve) => {
      dialog.returnValue = "";
      dialog.onclose = () => {
        asking = undefined;
        form.reset();
        resolve(dialog.returnValue === "signed in");
      };
      dialog.showModal();
    }));

  form.addEventListener("submit", async (event) => {
    if (event.submitter?.formMethod === "dialog") return;
    event.preventDefault();
    const body = new URLSearchParams(new FormData(form));
    const reply = await plainFetch(form.action, { method: "POST", body, redirect: "manual" }).catch(() => null);
    const isIn = reply?.type === "opaqueredirect";
    form.querySelector("[role=alert]").textContent = isIn ? "" : reply ? "That is not the token." : "tapbench does not answer.";
    if (isIn) dialog.close("signed in");
  });

  // The page's shortcuts must not vote or navigate behind the dialog.
  dialog.addEventListener("keydown", (event) => event.stopPropagation());

  window.fetch = async (...request) => {
    const reply = await plainFetch(...request);
    return reply.status === 401 && (await signedIn()) ? plainFetch(...request) : reply;
  };
}
