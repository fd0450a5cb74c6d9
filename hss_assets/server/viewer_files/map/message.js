// What the map says when it has nothing to show, or has lost the server.

import { config } from "../shared/config.js";
import { byId, fill, h, loading, note, problem } from "../shared/dom.js";
import { requireSignIn } from "../shared/sign_in.js";
import { followStatus, isUnderWay } from "../shared/status.js";
import { scene } from "./scene.js";
import { state, watch } from "./state.js";

const DRAWN_FLOWS = ["bim", "city", "publish"];

const UNBUILT = ["failed", "held", "withdrawn"];

const problems = new Map();

export function startMessage() {
  let status;
  let hasStopped = false;
  const draw = () => {
    if (hasStopped || !state.layers) return;
    if (state.layers.length) say(null);
    else if (status !== undefined) say(emptySite(status));
  };
  watch(["layers"], () => {
    scene.globe.show = state.layers.length > 0;
    draw();
  });
  followStatus((latest) => {
    status = latest;
    draw();
  });
  scene.globe.show = false;
  scene.renderError.addEventListener((_, error) => {
    hasStopped = true;
    say([
      h("h2", {}, "The map has stopped"),
      problem({ message: String(error.message ?? error) }, () => location.reload()),
    ]);
  });
}

/** `error` is that of the latest look at the catalogue, if it failed. */
export function showConnection(error) {
  const isSignedOut = error?.status === 401;
  if (isSignedOut) requireSignIn();
  if (isSignedOut && !state.layers) say(note("Sign in to see the site."));
  const lines =
    error && !isSignedOut
      ? [problem({ message: `${error.message} Trying again.` })]
      : [...problems.values()].map((each) => problem(...each));
  if (byId("offline").textContent !== h("div", {}, lines).textContent) fill(byId("offline"), lines);
  byId("offline").hidden = !lines.length;
}

/** With no `error`, the problem of that name is over. */
export function showProblem(name, error, retry) {
  if (error) problems.set(name, [error, retry]);
  if (error || problems.delete(name)) showConnection(null);
}

/** `name` is "terrain" or "imagery". With no `url`, the problem is over. */
export const showBackdropProblem = (name, url) =>
  showProblem(name, url && { message: `The ${name} at ${url} cannot be loaded.` });

function say(content) {
  const message = byId("message");
  // Drawing the same again would drop a path that the reader is selecting to copy.
  if (h("div", {}, content).textContent !== message.textContent) fill(message, content);
  message.hidden = !content;
}

function emptySite(status) {
  const place = (what, folder) => h("li", {}, what, h("code", {}, folder));
  const drawable = status?.partitions.filter((row) => DRAWN_FLOWS.includes(row.flow)) ?? [];
  if (drawable.some(isUnderWay)) {
    return [
      h("h2", {}, "The site is being built"),
      loading("Each layer appears here as soon as it is ready."),
      note("This needs ", h("code", {}, "hss up"), " to be running, or ", h("code", {}, "hss sync"), "."),
    ];
  }
  const mayBeHidden = !status || drawable.some((row) => row.flow === "publish");
  return [
    h("h2", {}, "Nothing to show yet"),
    (status?.loose_files.length > 0 || drawable.some((row) => UNBUILT.includes(row.state))) &&
      h(
        "p",
        { class: "problem" },
        "Some files were not built. ",
        h("button", { class: "link", popovertarget: "status" }, "See why"),
      ),
    config.controls_access &&
      mayBeHidden &&
      h("p", {}, "No Publication is open to your roles. An administrator can grant one."),
    status && [
      h(
        "p",
        {},
        "Drop files in these folders while ",
        h("code", {}, "hss up"),
        " runs, and they appear here by themselves.",
      ),
      h(
        "ul",
        { class: "folders" },
        place("Building and plant models", `${status.folders.models}/<group>/`),
        place("City models", `${status.folders.city}/<country>/<dataset>/`),
        place("Meter readings", `${status.folders.measurements}/<collector>/`),
      ),
      note("For a small site to try, run ", h("code", {}, "hss init --demo"), "."),
    ],
  ];
}
