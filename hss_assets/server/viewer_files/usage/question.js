// What the usage page is asked: its controls, and the address bar that keeps them.

import { byId, fill, h, options } from "../shared/dom.js";
import { capitalised } from "../shared/format.js";
import { periodOr, periodPicker, presetsOf, stepFor } from "../shared/period.js";

const DIMENSIONS = ["purpose", "meter", "provider", "event", "location"];

const choicesOf = (meters) => ({
  show: [
    ["", "Energy"],
    ["carbon", "Carbon"],
  ],
  by: [
    ["", "Whole site"],
    ...DIMENSIONS.map((name) => [name, capitalised(name)]),
    ...meters.levels.map((level) => [
      `location:${level}`,
      `Location: ${/^\d+$/.test(level) ? "level " : ""}${level}`,
    ]),
  ],
  step: [["", "Automatic"], ...["hour", "day", "month", "year"].map((name) => [name, capitalised(name)])],
});

/** Call `follow(meters)` first, and whenever they change: days that nobody typed move with the readings. */
export function openQuestion(changed) {
  const wanted = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  let meters;
  let shownFor;

  const period = () => presetsOf(meters).get(wanted.period) ?? periodOr(meters, wanted);
  const chosen = (name) =>
    (choicesOf(meters)[name].some(([value]) => value === wanted[name]) && wanted[name]) || "";

  function change(changes) {
    Object.assign(wanted, changes);
    const given = Object.entries(wanted).filter(([, value]) => value);
    history.replaceState(null, "", `#${new URLSearchParams(given)}`);
    changed();
  }

  const field = (text, name) =>
    h(
      "label",
      {},
      h("span", {}, text),
      h(
        "select",
        { name, "data-key": name, onchange: ({ target }) => change({ [name]: target.value }) },
        options(choicesOf(meters)[name], chosen(name)),
      ),
    );

  function follow(latest) {
    meters = latest;
    byId("question").hidden = false;
    const controls = JSON.stringify({ ...meters, version: null });
    if (controls === shownFor) return;
    shownFor = controls;
    const picker = periodPicker(meters, (days, name) =>
      change(name ? { from: "", to: "", period: name } : { ...days, period: "" }),
    );
    picker.show(period());
    fill(
      byId("question"),
      field("Show", "show"),
      field("By", "by"),
      field("Per", "step"),
      h("div", {}, h("span", {}, `Period (${meters.time_zone})`), picker.node),
    );
  }

  const current = () => ({
    ...period(),
    flow: wanted.flow,
    show: chosen("show"),
    by: chosen("by"),
    step: chosen("step") || stepFor(period()),
  });
  return { follow, change, current };
}
