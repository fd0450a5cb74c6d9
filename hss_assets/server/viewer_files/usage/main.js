// The usage page: its question, which the address bar keeps.

import { getJson, poll, request } from "../shared/api.js";
import { byId, fill, h, loading, note, options, problem, slot } from "../shared/dom.js";
import { capitalised } from "../shared/format.js";
import { openPage } from "../shared/page.js";
import { periodOr, periodParameters, periodPicker, stepFor } from "../shared/period.js";
import { requireSignIn } from "../shared/sign_in.js";
import { followStatus, isUnderWay } from "../shared/status.js";
import { report } from "./report.js";

const EMPTY_EVERY_SECONDS = 5;
const USAGE = "api/v1/usage";
const DIMENSIONS = ["purpose", "meter", "provider", "event", "location"];

start().catch((error) => {
  if (error.status === 401) requireSignIn();
  fill(byId("answer"), error.status === 401 ? note("Sign in to see the site's usage.") : problem(error));
});

async function start() {
  await openPage();
  const meters = await getJson("api/v1/site/meters");
  if (!meters.last_day) return showEmpty();

  const choices = {
    by: [
      ["", "Whole site"],
      ...DIMENSIONS.map((name) => [name, capitalised(name)]),
      ...meters.levels.map((level) => [
        `location:${level}`,
        `Location: ${/^\d+$/.test(level) ? "level " : ""}${level}`,
      ]),
    ],
    step: [["", "Automatic"], ...["hour", "day", "month", "year"].map((name) => [name, capitalised(name)])],
    show: [
      ["", "Energy"],
      ["carbon", "Carbon"],
    ],
  };
  const wanted = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  const question = { flow: wanted.flow ?? "", ...periodOr(meters, wanted) };
  for (const [name, pairs] of Object.entries(choices)) {
    question[name] = pairs.some(([value]) => value === wanted[name]) ? wanted[name] : "";
  }

  const show = slot(byId("answer"));
  const step = () => question.step || stepFor(question);
  const parameters = () => ({
    by: [step(), question.by].filter(Boolean).join(),
    ...periodParameters(question),
  });
  let answer;
  const draw = () =>
    show(async () => {
      answer ??= getJson(USAGE, parameters());
      const usage = await answer.catch((error) => {
        answer = null;
        throw error;
      });
      return report(usage, { ...question, step: step() }, byId("answer").clientWidth, change);
    });
  function change(changes) {
    const before = JSON.stringify(parameters());
    Object.assign(question, changes);
    if (JSON.stringify(parameters()) !== before) answer = null;
    history.replaceState(
      null,
      "",
      `#${new URLSearchParams(Object.entries(question).filter(([, value]) => value))}`,
    );
    draw();
  }

  const field = (text, name) =>
    h(
      "label",
      {},
      h("span", {}, text),
      h(
        "select",
        { name, onchange: ({ target }) => change({ [name]: target.value }) },
        options(choices[name], question[name]),
      ),
    );
  const picker = periodPicker(meters, change);
  picker.show(question);
  const exportCsv = () => download(parameters()).catch((error) => fill(byId("answer"), problem(error, draw)));
  fill(
    byId("question"),
    field("Show", "show"),
    field("By", "by"),
    field("Per", "step"),
    h("div", {}, h("span", {}, `Period (${meters.time_zone})`), picker.node),
    h("button", { onclick: exportCsv }, "Export CSV"),
  );
  byId("question").hidden = false;
  addEventListener("resize", draw);
  addEventListener("hashchange", () => location.reload());
  draw();
}

function showEmpty() {
  followStatus((status) => {
    const folder = h("code", {}, `${status?.folders.measurements ?? "measurements"}/<collector>/`);
    const card = h(
      "div",
      { class: "card empty" },
      h("h2", {}, "No readings yet"),
      status?.partitions.some((row) => row.flow === "measurements" && isUnderWay(row))
        ? loading("Some have arrived, and are being read.")
        : h("p", {}, "Drop CSV files of meter readings in ", folder, "."),
    );
    if (card.textContent !== byId("answer").textContent) fill(byId("answer"), card);
  });
  poll(EMPTY_EVERY_SECONDS, async () => {
    if ((await getJson("api/v1/site/meters").catch(() => null))?.last_day) location.reload();
  });
}

/** A plain link could not carry the token. */
async function download(parameters) {
  const href = URL.createObjectURL(await (await request(USAGE, { ...parameters, format: "csv" })).blob());
  h("a", { href, download: "usage.csv" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
