const response = await fetch("viewer/config.json").catch(() => null);
const body = await response?.json().catch(() => null);

/** The `[viewer]` settings, and how to sign in. If they could not be read, `error` says why. */
export const config = response?.ok ? body : { error: body?.detail ?? "The server does not answer." };
