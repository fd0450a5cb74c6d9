// Files sent as one delivery. Only XMLHttpRequest tells how much of a body has gone.

import { RequestError, request } from "../shared/api.js";
import { groupAddress } from "../shared/revisions.js";
import { headersFor } from "../shared/session.js";

const MOST_BYTES = 2 ** 31;
const SILENCE_MS = 300_000;

export const fileAddress = (group, name) =>
  `${groupAddress(group)}/files/${name.split("/").map(encodeURIComponent).join("/")}`;

/** `files` are pairs of a path and a File. `report` is given the share that has been sent. */
export async function deliver(group, files, removed, report) {
  const [large] = files.find(([, file]) => file.size > MOST_BYTES) ?? [];
  if (large) throw new Error(`${large} is over 2 GiB. Export it in parts, by storey or discipline.`);
  const delivery = crypto.getRandomValues(new Uint32Array(4)).join("-");
  const total = files.reduce((sum, [, file]) => sum + file.size, 0) || 1;
  let sent = 0;
  for (const name of removed) await request(fileAddress(group, name), { delivery }, { method: "DELETE" });
  for (const [name, file] of files) {
    const before = sent;
    await put(`${fileAddress(group, name)}?delivery=${delivery}`, file, (bytes) =>
      report((before + bytes) / total),
    );
    sent += file.size;
  }
  await request(`${groupAddress(group)}/deliveries/${delivery}`, {}, { method: "POST" });
}

async function put(address, file, report) {
  const headers = await headersFor(address);
  const sending = new XMLHttpRequest();
  let timer;
  const expectMore = () => {
    clearTimeout(timer);
    timer = setTimeout(() => sending.abort(), SILENCE_MS);
  };
  sending.open("PUT", address);
  sending.responseType = "json";
  for (const [name, value] of Object.entries(headers)) sending.setRequestHeader(name, value);
  sending.upload.addEventListener("progress", ({ loaded }) => {
    expectMore();
    report(loaded);
  });
  await new Promise((resolve) => {
    sending.addEventListener("loadend", resolve);
    expectMore();
    sending.send(file);
  });
  clearTimeout(timer);
  const { status, response } = sending;
  if (status !== 201) {
    const fault = status ? `The server answered ${status}.` : `${file.name} could not be sent.`;
    throw new RequestError(typeof response?.detail === "string" ? response.detail : fault, status);
  }
}

/** The files of a drop with their paths, those in its folders too. */
export async function droppedFiles({ items }) {
  const roots = [...items].map((item) => [item.webkitGetAsEntry(), item.getAsFile()]);
  const found = roots.map(([entry, file]) =>
    entry?.isDirectory ? filesIn(entry) : file ? [[file.name, file]] : [],
  );
  return (await Promise.all(found)).flat();
}

async function filesIn(entry) {
  if (/^(\.|~\$|__MACOSX$|thumbs\.db$|desktop\.ini$)/i.test(entry.name)) return [];
  if (entry.isFile) return [[entry.fullPath.slice(1), await new Promise(entry.file.bind(entry))]];
  const reader = entry.createReader();
  const files = [];
  for (;;) {
    const entries = await new Promise(reader.readEntries.bind(reader));
    if (!entries.length) return files;
    files.push(...(await Promise.all(entries.map(filesIn))).flat());
  }
}
