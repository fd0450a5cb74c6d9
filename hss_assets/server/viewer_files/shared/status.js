// What is waiting, running, held, failed or left out.

import { getJson, isRefusal, poll } from "./api.js";
import { fill, h, note, problem } from "./dom.js";
import { age, capitalised } from "./format.js";

const EVERY_SECONDS = 5;
const BUSY = ["failed", "held", "running", "waiting"];
const TOLD = [...BUSY, "withdrawn"];
const WORK = {
  bim: "Models",
  publish: "Publishing",
  city: "City",
  measurements: "Meter readings",
  ngsi: "Notifications",
  site: "Meter links",
};

const followers = [];
const first = Promise.withResolvers();
let latest;

/** Calls `react` with each look at the status; with null if it failed, or the caller may not see it. */
export function followStatus(react) {
  followers.push(react);
  if (latest !== undefined) react(latest);
}

/** The latest look, or the first once it is there. */
export const currentStatus = () => first.promise.then(() => latest);

export const isUnderWay = (row) => row.state === "running" || row.state === "waiting";

export function statusButton() {
  const button = h("button", { class: "status", popovertarget: "status", hidden: true });
  const panel = h("div", { id: "status", class: "card", popover: true });
  poll(EVERY_SECONDS, async () => {
    const status = await getJson("api/v1/status").catch((error) => ({ error }));
    button.hidden = Boolean(status.error && isRefusal(status.error));
    const [state, words] = status.error ? ["failed", "No status"] : summary(status);
    fill(button, dot(state), words);
    const content = h("div", {}, status.error ? problem(status.error) : report(status));
    // Drawing the same again would close what the reader has opened.
    if (content.textContent !== panel.textContent) fill(panel, content);
    latest = status.error ? null : status;
    first.resolve();
    followers.forEach((react) => react(latest));
  });
  return [button, panel];
}

/** A group with no model in it, or anything whose input has gone, is fresh with nothing built from it. */
const isLeftOut = (row) =>
  row.state === "withdrawn" ||
  (row.state === "fresh" &&
    (row.reason.startsWith("its input is gone") || (row.flow === "bim" && row.reason !== "up to date")));

function summary({ partitions, loose_files: loose }) {
  const counts = TOLD.map((state) => [state, partitions.filter((row) => row.state === state).length]);
  const told = counts.filter(([, count]) => count);
  const words = told.map(([state, count]) => `${count} ${state}`);
  if (loose.length) words.push(`${loose.length} ${loose.length > 1 ? "files" : "file"} not read`);
  if (words.length) return [told[0]?.[0] ?? "waiting", words.join(", ")];
  return partitions.some((row) => row.warnings.length || isLeftOut(row))
    ? ["waiting", "Up to date, with warnings"]
    : ["fresh", "Up to date"];
}

function report({ partitions, loose_files: loose }) {
  const busy = BUSY.flatMap((state) => partitions.filter((row) => row.state === state));
  const unbuilt = [...busy, ...partitions.filter(isLeftOut)];
  const warned = partitions.filter((row) => !unbuilt.includes(row) && row.warnings.length);
  return [
    h("h2", {}, "Status"),
    !unbuilt.length &&
      !loose.length &&
      note(
        partitions.length ? "Everything that was dropped has been built." : "Nothing has been dropped yet.",
      ),
    h(
      "ul",
      {},
      unbuilt.map(entry),
      loose.map((text) => h("li", {}, h("strong", {}, dot("waiting"), "Not read"), h("p", {}, text))),
      warned.map(entry),
    ),
  ];
}

const why = ({ state, reason }) =>
  capitalised(state === "fresh" || reason.startsWith(state) ? `${reason}.` : `${state}: ${reason}.`);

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
    (BUSY.includes(row.state) || isLeftOut(row)) && h("p", {}, why(row)),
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
