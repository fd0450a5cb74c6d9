// OpenID Connect's authorization code flow with PKCE, as a public client.

import { config } from "./config.js";

const KEY = "hss.sign-in";
const PATIENCE_MS = 15_000;

const thisPage = () => location.origin + location.pathname;

export async function leaveToSignIn() {
  if (!isSecureContext) throw new Error("Signing in needs an https address.");
  const pending = { state: randomText(), verifier: randomText(), hash: location.hash };
  const digest = await crypto.subtle.digest("SHA-256", new TextEncoder().encode(pending.verifier));
  sessionStorage.setItem(KEY, JSON.stringify(pending));
  leaveFor((await endpoints()).authorization_endpoint, {
    response_type: "code",
    scope: "openid",
    redirect_uri: thisPage(),
    state: pending.state,
    code_challenge: base64url(new Uint8Array(digest)),
    code_challenge_method: "S256",
  });
}

/** The new session if the provider has just sent the browser back here, else null. */
export async function returnedSession() {
  const answer = new URLSearchParams(location.search);
  const pending = JSON.parse(sessionStorage.getItem(KEY));
  if (!pending || answer.get("state") !== pending.state) return null;
  sessionStorage.removeItem(KEY);
  history.replaceState(null, "", thisPage() + pending.hash);
  if (answer.has("error")) throw new Error(answer.get("error_description") ?? answer.get("error"));
  return exchange({
    grant_type: "authorization_code",
    code: answer.get("code"),
    redirect_uri: thisPage(),
    code_verifier: pending.verifier,
  });
}

export const refreshed = (session) =>
  exchange({ grant_type: "refresh_token", refresh_token: session.refreshToken }, session);

/** Ends the provider's own session too, or the next sign-in would need no password. */
export async function leaveToSignOut(idToken) {
  leaveFor((await endpoints()).end_session_endpoint, {
    id_token_hint: idToken,
    post_logout_redirect_uri: thisPage(),
  });
}

function leaveFor(endpoint, parameters) {
  const url = new URL(endpoint);
  for (const [name, value] of Object.entries({ client_id: config.oidc.client_id, ...parameters })) {
    url.searchParams.set(name, value);
  }
  location.assign(url);
}

async function exchange(grant, before = {}) {
  const body = new URLSearchParams({ client_id: config.oidc.client_id, ...grant });
  const tokens = await ask((await endpoints()).token_endpoint, { method: "POST", body });
  return {
    token: tokens.access_token,
    refreshToken: tokens.refresh_token ?? before.refreshToken,
    idToken: tokens.id_token ?? before.idToken,
    expiresAt: Date.now() + (tokens.expires_in ?? 300) * 1000,
  };
}

const endpoints = () => ask(`${config.oidc.issuer.replace(/\/$/, "")}/.well-known/openid-configuration`);

async function ask(url, request) {
  const response = await fetch(url, { ...request, signal: AbortSignal.timeout(PATIENCE_MS) }).catch(
    () => null,
  );
  const body = await response?.json().catch(() => null);
  if (response?.ok && body) return body;
  throw new Error(body?.error_description ?? `The sign-in provider does not answer at ${url}.`);
}

const randomText = () => base64url(crypto.getRandomValues(new Uint8Array(32)));

const base64url = (bytes) =>
  btoa(String.fromCharCode(...bytes))
    .replaceAll("+", "-")
    .replaceAll("/", "_")
    .replaceAll("=", "");
