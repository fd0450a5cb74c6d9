// What became of the group's files, and why.

import { getJson, request } from "../shared/api.js";
import { action, h, loading, note, slot } from "../shared/dom.js";
import { capitalised, number } from "../shared/format.js";
import { badge, countsOf, reportButtons, revisionAddress } from "../shared/revisions.js";

export function outcome(seen, refresh) {
  const { group, state, revisions, wanted } = seen;
  const published = revisions.find((revision) => revision.is_published);
  if (state === "waiting" || state === "running") {
    return [
      loading(state === "running" ? "Being checked and built" : "Waiting to be built"),
      note(`${capitalised(seen.reason)}.`),
    ];
  }
  const stays = published ? `Revision ${published.revision} stays published.` : "Nothing is published.";
  if (state === "empty" || state === "withdrawn") {
    return [h("h2", {}, state === "empty" ? "No models" : "Withdrawn"), note(stays)];
  }
  const revision = revisions[wanted - 1];
  const isBuilt = state === "fresh";
  const accept = async () => {
    if (!confirm(`Publish revision ${wanted} all the same?`)) return;
    await request(`${revisionAddress(group, wanted)}/accept`, {}, { method: "POST" });
    await refresh();
  };
  return [
    h("h2", {}, revision && `Revision ${wanted} `, badge(isBuilt ? "built" : state)),
    isBuilt && revision ? h("p", {}, `${countsOf(revision)}.`) : h("p", {}, stays),
    seen.error && h("p", { class: "problem" }, seen.error),
    seen.warnings.map((text) => h("p", { class: "warning" }, text)),
    state !== "failed" && revision?.has_results && results(group, wanted),
    state === "held" && seen.may_accept && action("Accept it all the same", accept),
  ];
}

function results(group, revision) {
  const panel = h("div", { id: "results" });
  slot(panel)(async () => {
    const { specifications, failures } = await getJson(`${revisionAddress(group, revision)}/requirements`);
    const section = ({ name, checked, failed }) => {
      const own = failures.filter((failure) => failure.specification === name);
      const count = failed
        ? `${number(failed)} of ${number(checked)} failed`
        : `all ${number(checked)} passed`;
      return [
        h("h3", {}, `${name}: ${count}`),
        own[0]?.instructions && h("p", {}, own[0].instructions),
        h("ul", { class: "changes" }, own.map(entry)),
        own.length < failed && note("The report has all of them."),
      ];
    };
    return [specifications.map(section), reportButtons(group, revision)];
  });
  return panel;
}

const entry = (failure) =>
  h(
    "li",
    {},
    h("strong", {}, failure.name || failure.global_id),
    note([failure.class, failure.global_id, failure.source_file].filter(Boolean).join(" · ")),
    h("p", {}, failure.reason),
  );
