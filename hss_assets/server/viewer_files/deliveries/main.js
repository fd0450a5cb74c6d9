// The deliveries page. It follows one group, from a file that is dropped to what became of it.

import { getJson, poll } from "../shared/api.js";
import { byId, fill, h, note, options, problem } from "../shared/dom.js";
import { openPage } from "../shared/page.js";
import { groupAddress } from "../shared/revisions.js";
import { requireSignIn } from "../shared/sign_in.js";
import { history } from "./history.js";
import { outcome } from "./outcome.js";
import { sendPanel } from "./send.js";

const EVERY_SECONDS = 2;

const drawn = new Map();
let group = null;
let showFiles = null;
let latest = 0;

try {
  await openPage();
  addEventListener("hashchange", () => location.reload());
  poll(EVERY_SECONDS, refresh);
} catch (error) {
  fail(error);
}

async function refresh() {
  try {
    group ??= await chooseGroup();
    if (group) await look();
    byId("trouble").hidden = true;
  } catch (error) {
    fail(error);
  }
}

function fail(error) {
  if (!group) fill(byId("choice"));
  if (error.status === 401) requireSignIn();
  fill(byId("trouble"), problem(error));
  byId("trouble").hidden = false;
}

async function chooseGroup() {
  const { groups, may_create: mayCreate } = await getJson("api/v1/groups");
  const chosen = new URLSearchParams(location.hash.slice(1)).get("group") || groups[0] || "";
  const go = (name) => (location.hash = new URLSearchParams({ group: name }));
  const name = h("input", { "aria-label": "A new group", placeholder: "A new group" });
  const create = (event) => {
    event.preventDefault();
    if (name.value.trim()) go(name.value.trim());
  };
  const names = [...new Set([...groups, chosen])].map((each) => [each, each]);
  fill(
    byId("choice"),
    chosen
      ? h(
          "label",
          {},
          "Group ",
          h("select", { onchange: ({ target }) => go(target.value) }, options(names, chosen)),
        )
      : note("There is no group yet."),
    mayCreate && h("form", { onsubmit: create }, name, h("button", {}, "Start")),
  );
  return chosen;
}

async function look() {
  const turn = ++latest;
  const seen = await getJson(groupAddress(group));
  if (turn !== latest) return;
  if (seen.may_send) {
    showFiles ??= sendPanel(byId("send"), group, refresh);
    draw("send", seen.files, () => showFiles(seen));
  }
  draw("outcome", seen, () => fill(byId("outcome"), outcome(seen, refresh)));
  draw("history", seen.revisions, () => fill(byId("history"), history(seen, refresh)));
}

/** Drawing the same again would close what the reader has opened. */
function draw(id, content, redraw) {
  const text = JSON.stringify(content);
  if (drawn.get(id) !== text) redraw();
  drawn.set(id, text);
  byId(id).hidden = false;
}
