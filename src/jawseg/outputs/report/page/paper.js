// Printing. A browser lays out for paper too late for a canvas to be drawn again, so the page does it beforehand.

import { views } from "./state.js";
import { enlarge } from "./view.js";

function layOut(isPaper) {
  if (isPaper) enlarge(null);
  document.documentElement.classList.toggle("paper", isPaper);
  for (const view of views) view.draw();
}

export function prepareForPaper() {
  addEventListener("beforeprint", () => layOut(true));
  addEventListener("afterprint", () => layOut(false));
  matchMedia("print").addEventListener("change", ({ matches }) => layOut(matches));
}
