// The usage page. It follows the readings as they arrive, and says while more are on their way.

import { getJson, poll } from "../shared/api.js";
import { byId, fill, h, loading, note, problem, slot } from "../shared/dom.js";
import { openPage } from "../shared/page.js";
import { periodParameters } from "../shared/period.js";
import { requireSignIn } from "../shared/sign_in.js";
import { currentStatus, isUnderWay } from "../shared/status.js";
import { hideBuildings, refreshBuildings } from "./buildings.js";
import { openQuestion } from "./question.js";
import { report } from "./report.js";

const EVERY_SECONDS = 3;
const USAGE = "api/v1/usage";

const show = slot(byId("answer"));
let question = null;
let version = null;
/** The latest answers, and what was asked for them. */
let kept = {};

try {
  await openPage();
  poll(EVERY_SECONDS, () => look().catch(fail));
  let width = innerWidth;
  addEventListener("resize", () => {
    if (question && width !== innerWidth) draw();
    width = innerWidth;
  });
  addEventListener("hashchange", () => location.reload());
} catch (error) {
  fill(
    byId("answer"),
    problem(error, () => location.reload()),
  );
}

/** The status is read first, so that figures are called final only once they are. */
async function look() {
  const status = await currentStatus();
  const rows = status?.partitions.filter((row) => row.flow === "measurements") ?? [];
  const meters = await getJson("api/v1/site/meters");
  const seen = JSON.stringify([meters, rows.map((row) => row.last_run_at)]);
  if (!meters.last_day) {
    [question, version] = [null, null];
    byId("question").hidden = true;
    hideBuildings();
    say("answer", emptyCard(status, rows));
    return say("pending", null);
  }
  if (seen !== version) {
    [version, kept] = [seen, {}];
    question ??= openQuestion(draw);
    question.follow(meters);
    await Promise.all([draw(), refreshBuildings()]);
  }
  return say("pending", pending(rows));
}

function fail(error) {
  if (error.status === 401) requireSignIn();
  if (error.status === 401 || error.status === 403) {
    [question, version] = [null, null];
    byId("question").hidden = true;
    hideBuildings();
    say("answer", error.status === 401 ? note("Sign in to see the site's usage.") : problem(error));
  } else {
    const message = `${error.message} ${question ? "These figures may be out of date. " : ""}Trying again.`;
    say(question ? "pending" : "answer", problem({ message }));
  }
}

const draw = () =>
  show(async () => {
    const asked = question.current();
    const parameters = { by: asked.by, ...periodParameters(asked) };
    const overTime = { ...parameters, by: [asked.step, asked.by] };
    if (kept.key !== JSON.stringify(overTime)) {
      const answers = Promise.all([getJson(USAGE, overTime), asked.by && getJson(USAGE, parameters)]);
      kept = { key: JSON.stringify(overTime), answers };
      answers.catch(() => (kept = {}));
    }
    const [usage, whole] = await kept.answers;
    return report({ usage, whole, asked, overTime }, byId("answer").clientWidth, question.change);
  });

/** Drawing the same again would drop text that the reader is selecting. */
function say(id, content) {
  if (h("div", {}, content).textContent !== byId(id).textContent) fill(byId(id), content);
  byId(id).hidden = !content;
}

function pending(rows) {
  if (rows.some(isUnderWay)) return loading("More readings are pending, so these figures are not final.");
  if (!rows.some((row) => row.error)) return null;
  return h(
    "p",
    { class: "warning" },
    "Some readings failed or are held, and these figures lack them. ",
    h("button", { class: "link", popovertarget: "status" }, "See why"),
  );
}

function emptyCard(status, rows) {
  const folder = h("code", {}, `${status?.folders.measurements ?? "measurements"}/<collector>/`);
  return h(
    "div",
    { class: "card empty" },
    h("h2", {}, "No readings yet"),
    rows.some(isUnderWay)
      ? loading("Some have arrived, and are being read.")
      : h("p", {}, "Drop CSV files of meter readings in ", folder, "."),
  );
}
