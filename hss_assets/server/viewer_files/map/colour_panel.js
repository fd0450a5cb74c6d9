import { byId, fill, h, note, options, slot, swatch } from "../shared/dom.js";
import { COLOURINGS } from "./colourings.js";
import { sharedPeriodPicker } from "./meters.js";
import { state, update, watch } from "./state.js";

export function startColourPanel() {
  const list = byId("colour-by");
  const period = sharedPeriodPicker();
  const key = h("div");
  const show = slot(key);
  let latest = 0;
  fill(byId("legend"), period, key);
  fill(list, options([...COLOURINGS].map(([name, { title }]) => [name, title])));
  list.addEventListener("change", () => update({ colourBy: list.value }));

  const recolour = () =>
    show(async () => {
      const turn = ++latest;
      const { make, usesMeters } = COLOURINGS.get(state.colourBy);
      list.value = state.colourBy;
      period.hidden = !usesMeters;
      const colouring = await make();
      if (turn === latest && (colouring || state.colouring)) update({ colouring });
      return (
        colouring && [
          h(
            "ul",
            { class: "legend" },
            colouring.legend.map(([colour, text]) => h("li", {}, swatch(colour), text)),
          ),
          colouring.note && note(colouring.note),
        ]
      );
    });
  watch(["colourBy"], recolour);
  watch(["values"], () => COLOURINGS.get(state.colourBy).usesMeters || recolour());
  watch(["layers"], () => COLOURINGS.get(state.colourBy).usesLayers && recolour());
  watch(["meters", "period"], () => COLOURINGS.get(state.colourBy).usesMeters && recolour());
}
