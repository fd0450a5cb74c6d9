// What the map and the deliveries page both say of a group's revisions.

import { download, getJson } from "./api.js";
import { action, h, note, swatch } from "./dom.js";
import { capitalised, number } from "./format.js";

export const CHANGE_COLOURS = { added: "#2e9e5b", changed: "#f0a020", removed: "#d1342b" };

const PAGE = 100;
const MOST_DETAILS = 12;

export const groupAddress = (group) => `api/v1/groups/${encodeURIComponent(group)}`;

export const revisionAddress = (group, revision) => `${groupAddress(group)}/revisions/${revision}`;

export const timeOf = (time) =>
  new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

export function countsOf(revision) {
  if (revision.added === null) return null;
  const kinds = Object.keys(CHANGE_COLOURS).filter((kind) => revision[kind]);
  return kinds.map((kind) => `${number(revision[kind])} ${kind}`).join(", ") || "No element differs";
}

export const stateOf = (revision) => (revision.is_published ? "published" : revision.state);

export const badge = (state) => h("span", { class: `state ${state}` }, capitalised(state));

export const reportButtons = (group, revision) =>
  h(
    "div",
    { class: "buttons" },
    Object.entries({ html: "Download the report", csv: "CSV" }).map(([format, text]) =>
      action(text, () =>
        download(
          `${group}-${revision}-requirements.${format}`,
          `${revisionAddress(group, revision)}/report`,
          { format },
        ),
      ),
    ),
  );

/** With `choose`, each change is a button. More are fetched on request. */
export async function changeList(group, revision, choose) {
  const list = h("ul", { class: "changes" });
  const more = action("Show more", extend, { class: "link" });
  async function extend() {
    const address = `${revisionAddress(group, revision)}/changes`;
    const { total, changes } = await getJson(address, { offset: list.children.length, limit: PAGE });
    list.append(...changes.map((change) => entry(change, choose)));
    more.hidden = list.children.length >= total;
  }
  await extend();
  return list.children.length ? [list, more] : note("No element differs.");
}

function entry(change, choose) {
  const details = change.details ?? [];
  const title = [swatch(CHANGE_COLOURS[change.change]), change.name || change.global_id || change.class];
  const how = capitalised(change.change) + (change.what ? `: ${change.what}` : "");
  return h(
    "li",
    {},
    choose ? h("button", { class: "link", onclick: () => choose(change) }, title) : h("strong", {}, title),
    note([how, change.class, change.storey, !choose && change.global_id].filter(Boolean).join(" · ")),
    details.slice(0, MOST_DETAILS).map(detail),
    details.length > MOST_DETAILS && note(`and ${details.length - MOST_DETAILS} more`),
  );
}

const detail = ({ name, old, new: now }) =>
  h(
    "p",
    { class: "detail" },
    capitalised(name),
    (old ?? now) !== null && [": ", old === null ? "none" : h("del", {}, old), " → ", now ?? "none"],
  );
