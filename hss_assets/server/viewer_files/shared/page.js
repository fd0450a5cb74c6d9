// What every page starts with: the title, the session and the header's buttons.

import { config } from "./config.js";
import { byId, fill } from "./dom.js";
import { returnedSession } from "./oidc.js";
import { keepSession } from "./session.js";
import { accountButton, showSignIn } from "./sign_in.js";
import { statusButton } from "./status.js";

export async function openPage() {
  if (config.error) throw new Error(config.error);
  document.title += ` · ${config.title}`;
  fill(byId("title"), config.title);
  const session = await returnedSession().catch(showSignIn);
  if (session) keepSession(session);
  fill(byId("account"), statusButton(), accountButton());
}
