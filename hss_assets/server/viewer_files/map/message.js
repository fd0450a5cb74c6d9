// What the map says when it has nothing to show, or has lost the server.

import { config } from "../shared/config.js";
import { byId, fill, h, note, problem } from "../shared/dom.js";
import { requireSignIn } from "../shared/sign_in.js";
import { getStatus } from "../shared/status.js";
import { scene } from "./scene.js";
import { state, watch } from "./state.js";

let terrainProblem = null;

export function startMessage() {
  watch(["layers"], async () => {
    const status = state.layers.length ? null : await getStatus().catch(() => null);
    say(state.layers.length ? null : emptySite(status));
    scene.globe.show = state.layers.length > 0;
  });
  scene.globe.show = false;
  scene.renderError.addEventListener((_, error) =>
    say([
      h("h2", {}, "The map has stopped"),
      problem({ message: String(error.message ?? error) }, () => location.reload()),
    ]),
  );
}

/** `error` is that of the latest look at the catalogue, if it failed. */
export function showConnection(error) {
  const isSignedOut = error?.status === 401;
  if (isSignedOut) requireSignIn();
  if (isSignedOut && !state.layers) say(note("Sign in to see the site."));
  const text = error && !isSignedOut ? `${error.message} Trying again.` : terrainProblem;
  if (byId("offline").textContent !== (text ?? "")) fill(byId("offline"), text);
  byId("offline").hidden = !text;
}

export function showTerrainProblem(text) {
  terrainProblem = text;
  showConnection(null);
}

function say(content) {
  fill(byId("message"), content);
  byId("message").hidden = !content;
}

function emptySite(status) {
  const place = (what, folder) => h("li", {}, what, h("code", {}, folder));
  return [
    h("h2", {}, "Nothing to show yet"),
    config.controls_access &&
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
