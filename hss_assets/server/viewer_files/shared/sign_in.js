import { request } from "./api.js";
import { config } from "./config.js";
import { fill, h, note, problem } from "./dom.js";
import { leaveToSignIn, leaveToSignOut } from "./oidc.js";
import { currentSession, dropSession, hasJustEnded, isSignedIn, keepSession } from "./session.js";

let dialog = null;

export function accountButton() {
  if (!config.controls_access) return null;
  return isSignedIn()
    ? h("button", { onclick: signOut }, "Sign out")
    : h("button", { onclick: () => showSignIn() }, "Sign in");
}

/** For a 401 from something that the page cannot do without. */
export function requireSignIn() {
  if (!dialog) showSignIn(hasJustEnded ? new Error("Your session has ended.") : null);
}

export function showSignIn(error) {
  const outcome = h("div", {}, error && problem(error));
  const fail = (cause) => fill(outcome, problem(cause));
  const token = h("input", {
    type: "password",
    id: "token",
    required: true,
    autocomplete: "current-password",
  });
  const submit = (event) => {
    event.preventDefault();
    useToken(token.value.trim()).catch(fail);
  };
  dialog?.remove();
  dialog = h(
    "dialog",
    { class: "card sign-in", "aria-labelledby": "sign-in" },
    h("h2", { id: "sign-in" }, `Sign in to ${config.title}`),
    config.oidc && [
      h(
        "button",
        { class: "primary", onclick: () => leaveToSignIn().catch(fail) },
        "Sign in with your account",
      ),
      note("or"),
    ],
    h(
      "form",
      { onsubmit: submit },
      h("label", { for: "token" }, "Access token"),
      token,
      h("button", { class: config.oidc ? null : "primary" }, "Use this token"),
    ),
    outcome,
  );
  document.body.append(dialog);
  dialog.showModal();
}

async function useToken(token) {
  if (!/^[ -~]+$/.test(token)) throw new Error("A token has only plain letters, digits and signs.");
  await request("api/v1/publications", {}, { token });
  keepSession({ token });
  location.reload();
}

function signOut() {
  const { idToken } = currentSession();
  dropSession();
  if (idToken) leaveToSignOut(idToken).catch(() => location.reload());
  else location.reload();
}
