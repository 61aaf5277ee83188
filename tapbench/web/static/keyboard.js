// What a keyboard or a screen reader needs, and the server cannot know or Datasette leaves out.
"use strict";

// Not every browser lets Tab reach a box that scrolls.
function makeScrollersFocusable(root) {
  for (const table of root.querySelectorAll(".scroll:not(:has(a))")) table.tabIndex = 0;
  const boxes = [...root.querySelectorAll(".scroll, .table-wrapper, .markdown table, pre")];
  const overflows = (box) => box.scrollWidth > box.clientWidth || box.scrollHeight > box.clientHeight;
  for (const box of boxes.filter((each) => each.checkVisibility?.({ contentVisibilityAuto: true }) !== false).filter(overflows)) box.tabIndex = 0;
}

makeScrollersFocusable(document);
addEventListener("resize", () => makeScrollersFocusable(document));
for (const shown of ["toggle", "contentvisibilityautostatechange"]) {
  document.addEventListener(shown, ({ target }) => makeScrollersFocusable(target), true);
}

addEventListener("load", () => {
  const names = {
    "[name^=_filter_column]": "Column to filter by",
    "[name^=_filter_op]": "Comparison",
    "[name^=_filter_value]": "Value",
    "#sort_by": "Sort by",
    "form.sql textarea": "SQL",
  };
  for (const [selector, name] of Object.entries(names)) {
    for (const control of document.querySelectorAll(selector)) control.ariaLabel = name;
  }
});
