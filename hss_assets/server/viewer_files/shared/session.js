// The caller's token. It lasts as long as the tab.

import { refreshed } from "./oidc.js";

const KEY = "hss.session";
const MARGIN_MS = 30_000;

let session = JSON.parse(sessionStorage.getItem(KEY));
let refreshing = null;

export const isSignedIn = () => session !== null;

export const currentSession = () => session;

/** `next` has `token`, and from a provider `refreshToken`, `idToken` and `expiresAt`. */
export function keepSession(next) {
  session = next;
  sessionStorage.setItem(KEY, JSON.stringify(next));
}

/** The headers for a request to `url`. No other server is shown the token. */
export async function headersFor(url) {
  if (!session || new URL(url, location.href).origin !== location.origin) return {};
  if (session.refreshToken && Date.now() > session.expiresAt - MARGIN_MS) {
    // If it fails, the old token is sent, and the server's refusal leads to the sign-in.
    refreshing ??= refreshed(session)
      .then(keepSession, () => {})
      .finally(() => (refreshing = null));
    await refreshing;
  }
  return { Authorization: `Bearer ${session.token}` };
}
