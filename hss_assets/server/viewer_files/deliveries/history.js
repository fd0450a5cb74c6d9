// The group's revisions, the latest first.

import { request } from "../shared/api.js";
import { action, h, note, slot } from "../shared/dom.js";
import {
  badge,
  changeList,
  countsOf,
  reportButtons,
  revisionAddress,
  stateOf,
  timeOf,
} from "../shared/revisions.js";

export const history = (seen, refresh) => [
  h("h2", {}, "History"),
  !seen.revisions.length && note("There is no revision yet."),
  h(
    "ul",
    {},
    seen.revisions.toReversed().map((revision) => entry(seen, revision, refresh)),
  ),
];

function entry({ group, may_send: maySend }, revision, refresh) {
  const number = revision.revision;
  const changes = h("div");
  const show = ({ target }) => target.open && slot(changes)(() => changeList(group, number));
  const rollBack = async () => {
    if (!confirm(`Publish revision ${number} of ${group} again, until its files change?`)) return;
    await request(`${revisionAddress(group, number)}/rollback`, {}, { method: "POST" });
    await refresh();
  };
  const since = revision.compared_with ? ` since revision ${revision.compared_with}` : "";
  return h(
    "li",
    { "aria-label": `Revision ${number}` },
    h("h3", {}, `Revision ${number} `, badge(stateOf(revision))),
    note(
      [timeOf(revision.received_at), revision.sender, revision.changed_files.join(", ")]
        .filter(Boolean)
        .join(" · "),
    ),
    ["accepted", "restored"].map(
      (done) =>
        revision[`${done}_by`] &&
        note(`${revision[`${done}_by`]} ${done} it on ${timeOf(revision[`${done}_at`])}.`),
    ),
    revision.reason &&
      h("details", {}, h("summary", {}, "Why"), h("p", { class: "problem" }, revision.reason)),
    countsOf(revision) &&
      h("details", { ontoggle: show }, h("summary", {}, countsOf(revision) + since), changes),
    h(
      "div",
      { class: "buttons" },
      revision.has_results && reportButtons(group, number),
      maySend && stateOf(revision) === "built" && action("Roll back to this", rollBack),
    ),
  );
}
