// Cards on the map that say how the view differs from the plain one. Each has a button that ends it.

import { byId, fill, h } from "../shared/dom.js";
import { state, update, watch } from "./state.js";

/** Returns `show(content)`. With no content, the card is hidden. */
export function modeCard(id, ending, end) {
  const content = h("div");
  const close = h("button", { class: "link", "aria-label": ending, title: ending, onclick: end }, "×");
  const card = h("div", { id, class: "card", hidden: true }, content, close);
  byId("modes").append(card);
  return (children) => {
    fill(content, children || null);
    card.hidden = !children;
  };
}

export function startModes() {
  const modes = [
    ["plan", "Leave the plan", null, ({ label }) => `Plan of ${label}`],
    ["isolated", "Show the rest", null, ({ label }) => `Only ${label}`],
    ["lit", "Put out the system", null, ({ label }) => `Lit up: ${label}`],
    ["hiddenParts", "Show what is hidden", [], (parts) => parts.length > 0 && hiddenText(parts)],
  ];
  for (const [key, ending, plain, text] of modes) {
    const show = modeCard(`${key}-card`, ending, () => update({ [key]: plain }));
    watch([key], () => show(state[key] && text(state[key])));
  }
}

const hiddenText = (parts) =>
  `Hidden: ${parts[0].label}${parts.length > 1 ? ` and ${parts.length - 1} more` : ""}`;
