// Changes who is rating. The cookie is the one that raters.py reads.
"use strict";

{
  const form = document.querySelector("form.rater");
  const field = form.elements.rater;
  const remembered = /(?:^|; )tapbench_rater=([^;]+)/.exec(document.cookie);
  // Datasette makes an error page without the request, and so without the cookie.
  if (remembered && document.body.matches(".error-page")) field.defaultValue = decodeURIComponent(remembered[1]);
  let rater = field.defaultValue;

  // The server has remembered `?rater=`. Left in the address, it would come back with Back, or travel in a copied link.
  // On a table's page it is a filter, and stays.
  const address = new URL(location.href);
  if (address.pathname.startsWith("/-/") && address.searchParams.has("rater")) {
    address.searchParams.delete("rater");
    history.replaceState(null, "", address);
  }

  // Leaving the field counts as Enter, or the page would show one name and save under another.
  const change = (event) => {
    event.preventDefault();
    const name = field.value.trim();
    if (name === rater) return;
    rater = name;
    document.cookie = `tapbench_rater=${encodeURIComponent(name)}; path=/; max-age=31536000; samesite=lax`;
    document.dispatchEvent(new CustomEvent("rater-changed", { detail: name }));
    for (const hidden of document.querySelectorAll("input[type=hidden][name=rater]")) hidden.value = name;
    location.reload();
  };
  form.addEventListener("submit", change);
  field.addEventListener("change", change);
}
