import { headersFor } from "./session.js";

export class RequestError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export const isRefusal = (error) => error.status === 401 || error.status === 403;

/** A parameter with no value is left out. */
export async function request(address, parameters = {}) {
  const url = new URL(address, location.href);
  for (const [name, value] of Object.entries(parameters)) {
    if (value) url.searchParams.set(name, value);
  }
  const headers = await headersFor(url);
  const response = await fetch(url, { headers }).catch(() => {
    throw new RequestError(`The server at ${url.host} does not answer.`, 0);
  });
  if (!response.ok) throw new RequestError(await explanation(response), response.status);
  return response;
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
