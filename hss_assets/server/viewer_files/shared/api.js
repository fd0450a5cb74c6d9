import { h } from "./dom.js";
import { endSession, headersFor, isSignedIn } from "./session.js";

const PATIENCE_MS = 90_000;

export class RequestError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export const isRefusal = (error) => error.status === 401 || error.status === 403;

/** A parameter with no value is left out. `token` is one to try, in place of the session's. */
export async function request(address, parameters = {}, { token, ...options } = {}) {
  const url = new URL(address, location.href);
  for (const [name, value] of Object.entries(parameters)) {
    for (const each of [value].flat()) if (each) url.searchParams.append(name, each);
  }
  const caller = token ? { Authorization: `Bearer ${token}` } : await headersFor(url);
  const headers = { ...options.headers, ...caller };
  // Only the start of the answer has a deadline, since a download may take long.
  const waiting = new AbortController();
  const timer = setTimeout(() => waiting.abort(), PATIENCE_MS);
  const response = await fetch(url, { ...options, headers, signal: waiting.signal })
    .catch(() => {
      throw new RequestError(`The server at ${url.host} does not answer.`, 0);
    })
    .finally(() => clearTimeout(timer));
  if (response.status === 401 && !token && caller.Authorization && isSignedIn()) endSession();
  if (!response.ok) throw new RequestError(await explanation(response), response.status);
  return response;
}

/** A plain link could not carry the token. */
export const download = async (name, ...asked) => save(name, await (await request(...asked)).blob());

export function save(name, blob) {
  const href = URL.createObjectURL(blob);
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export const getJson = async (address, parameters) => (await request(address, parameters)).json();

/** Runs `look` now and again `seconds` after each end, while the tab is in view. */
export async function poll(seconds, look) {
  try {
    await look();
  } finally {
    const again = () => (document.hidden ? setTimeout(again, 1000) : poll(seconds, look));
    setTimeout(again, seconds * 1000);
  }
}

async function explanation(response) {
  const text = await response.text();
  const type = response.headers.get("content-type") ?? "";
  let detail = null;
  if (type.includes("json")) detail = JSON.parse(text).detail;
  if (type.includes("xml"))
    detail = new DOMParser().parseFromString(text, "text/xml").documentElement.textContent;
  return (typeof detail === "string" && detail.trim()) || `The server answered ${response.status}.`;
}
