// The caller's token. It lasts as long as the tab, and nothing that it gave stays on a page after it.

import { refreshed } from "./oidc.js";

const KEY = "hss.session";
const ENDED = "hss.session-ended";
const SIGNED_OUT = "hss.signed-out";
const MARGIN_MS = 30_000;

let session = JSON.parse(sessionStorage.getItem(KEY));
let refreshing = null;
// Each sign-out leaves a new mark, which also a tab that was elsewhere at the time will find.
const isOutdated = () => session !== null && session.mark !== localStorage.getItem(SIGNED_OUT);
if (isOutdated()) keepSession(null);

/** Whether this page was loaded because the session had run out. */
export const hasJustEnded = sessionStorage.getItem(ENDED) !== null;
sessionStorage.removeItem(ENDED);

addEventListener("storage", () => isOutdated() && endSession());

// The browser keeps a page that was left, and shows it again on Back, whatever has become of the session.
addEventListener("pagehide", () => session && blank());
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());

export const isSignedIn = () => session !== null;

export const currentSession = () => session;

/** `next` has `token`, and from a provider `refreshToken`, `idToken` and `expiresAt`. */
export function keepSession(next) {
  session = next && { ...next, mark: localStorage.getItem(SIGNED_OUT) };
  sessionStorage.setItem(KEY, JSON.stringify(session));
}

/** Signs every tab out. The caller then leaves the page. */
export function dropSession() {
  keepSession(null);
  blank();
  localStorage.setItem(SIGNED_OUT, String(Date.now()));
}

/** For a token that is no longer good. The page starts again, and asks for another. */
export function endSession() {
  keepSession(null);
  blank();
  sessionStorage.setItem(ENDED, "");
  location.reload();
}

/** The headers for a request to `url`. No other server is shown the token. */
export async function headersFor(url) {
  if (!session || new URL(url, location.href).origin !== location.origin) return {};
  if (session.refreshToken && Date.now() > session.expiresAt - MARGIN_MS) {
    refreshing ??= refreshed(session)
      .then((next) => session && keepSession(next))
      // The old token serves for as long as it lasts.
      .catch(() => {})
      .finally(() => (refreshing = null));
    await refreshing;
  }
  if (Date.now() > session?.expiresAt) endSession();
  return session ? { Authorization: `Bearer ${session.token}` } : {};
}

const blank = () => (document.body.hidden = true);
