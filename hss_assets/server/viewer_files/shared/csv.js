import { save } from "./api.js";

/** `rows` are lists of text, numbers and nulls. */
export function saveCsv(name, rows) {
  const lines = rows.map((row) => `${row.map(field).join()}\n`);
  save(name, new Blob(lines, { type: "text/csv" }));
}

function field(value) {
  if (typeof value !== "string") return value ?? "";
  // A spreadsheet would run it as a formula.
  const text = /^[=+\-@\t\r]./s.test(value) && Number.isNaN(Number(value)) ? `'${value}` : value;
  return /[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}
