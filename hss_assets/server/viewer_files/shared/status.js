// What is waiting, running, held or failed.

import { getJson, isRefusal, poll } from "./api.js";
import { fill, h, note, problem } from "./dom.js";
import { age, capitalised } from "./format.js";

const EVERY_SECONDS = 5;
const BUSY = ["failed", "held", "running", "waiting"];
const WORK = {
  bim: "Models",
  publish: "Publishing",
  city: "City",
  measurements: "Meter readings",
  ngsi: "Notifications",
  site: "Meter links",
};

const followers = [];
let latest;

/** Calls `react` with each look at the status; with null if it failed, or the caller may not see it. */
export function followStatus(react) {
  followers.push(react);
  if (latest !== undefined) react(latest);
}

export const isUnderWay = (row) => row.state === "running" || row.state === "waiting";

export function statusButton() {
  const button = h("button", { class: "status", popovertarget: "status", hidden: true });
  const panel = h("div", { id: "status", class: "card", popover: true });
  poll(EVERY_SECONDS, async () => {
    const status = await getJson("api/v1/status").catch((error) => ({ error }));
    button.hidden = Boolean(status.error && isRefusal(status.error));
    const [state, words] = status.error ? ["failed", "No status"] : summary(status.partitions);
    fill(button, dot(state), words);
    const content = h("div", {}, status.error ? problem(status.error) : report(status.partitions));
    // Drawing the same again would close what the reader has opened.
    if (content.textContent !== panel.textContent) fill(panel, content);
    latest = status.error ? null : status;
    followers.forEach((react) => react(latest));
  });
  return [button, panel];
}

function summary(partitions) {
  const counts = BUSY.map((state) => [state, partitions.filter((row) => row.state === state).length]);
  const busy = counts.filter(([, count]) => count);
  if (busy.length) return [busy[0][0], busy.map(([state, count]) => `${count} ${state}`).join(", ")];
  return partitions.some((row) => row.warnings.length)
    ? ["waiting", "Up to date, with warnings"]
    : ["fresh", "Up to date"];
}

function report(partitions) {
  const busy = BUSY.flatMap((state) => partitions.filter((row) => row.state === state));
  const warned = partitions.filter((row) => !BUSY.includes(row.state) && row.warnings.length);
  return [
    h("h2", {}, "Status"),
    !busy.length &&
      note(
        partitions.length ? "Everything that was dropped has been built." : "Nothing has been dropped yet.",
      ),
    h("ul", {}, [...busy, ...warned].map(entry)),
  ];
}

const entry = (row) =>
  h(
    "li",
    {},
    h(
      "strong",
      {},
      dot(row.state),
      WORK[row.flow] ?? row.flow,
      row.partition && row.partition !== row.flow && `: ${row.partition}`,
    ),
    BUSY.includes(row.state) &&
      h(
        "p",
        {},
        capitalised(row.reason.startsWith(row.state) ? `${row.reason}.` : `${row.state}: ${row.reason}.`),
      ),
    row.error && h("p", { class: "problem" }, row.error),
    row.warnings.length > 0 &&
      h(
        "details",
        {},
        h("summary", { class: "warning" }, "Warnings"),
        row.warnings.map((text) => note(text)),
      ),
    row.last_run_at &&
      note(
        `Last run ${age(row.last_run_at)}. `,
        row.run_url &&
          h("a", { href: row.run_url, target: "_blank", rel: "noreferrer" }, "Open the run in Dagster"),
      ),
  );

const dot = (state) => h("span", { class: `dot ${state}` });
