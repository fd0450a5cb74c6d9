// Where files are dropped, and the list of those that the group has.

import { request } from "../shared/api.js";
import { action, fill, h, note, problem } from "../shared/dom.js";
import { number } from "../shared/format.js";
import { deliver, droppedFiles, fileAddress } from "./upload.js";

/** Returns `show(seen)`, which lists the group's files. */
export function sendPanel(panel, group, refresh) {
  const [progress, list] = [h("div", { role: "status" }), h("ul", { id: "files" })];
  const input = h("input", { type: "file", multiple: true, "aria-label": "Choose files" });
  const replaces = h("input", { type: "checkbox" });
  const zone = h(
    "label",
    { id: "drop" },
    h("strong", {}, "Drop models here, or choose files"),
    note("IFC, glTF, OBJ or a zip of them, up to 2 GiB each. A file replaces the one of its name."),
    input,
  );
  const replacing = h("label", {}, replaces, " Remove the group's other models with this delivery");
  let present = [];

  async function send(files) {
    if (!files.length || input.disabled) return;
    const names = files.map(([name]) => name);
    const removed = replaces.checked ? present.filter((name) => !names.includes(name)) : [];
    const bar = h("progress", { max: 1, value: 0, "aria-label": "Sent" });
    fill(progress, h("p", {}, `Sending ${names.join(", ")}`), bar);
    input.disabled = true;
    try {
      await deliver(group, files, removed, (share) => (bar.value = share));
      replaces.checked = false;
      await refresh();
      fill(progress, note(`Sent: ${names.join(", ")}.`));
    } catch (error) {
      fill(
        progress,
        problem(error, () => send(files)),
      );
    }
    input.disabled = false;
    input.value = "";
  }

  input.addEventListener("change", () => send([...input.files].map((file) => [file.name, file])));
  // On the whole page, or a drop beside the zone would open the file in its place.
  for (const name of ["dragover", "dragleave", "drop"]) {
    addEventListener(name, (event) => {
      event.preventDefault();
      zone.classList.toggle("over", name === "dragover");
      if (name === "drop")
        droppedFiles(event.dataTransfer).then(send, (error) => fill(progress, problem(error)));
    });
  }
  addEventListener("beforeunload", (event) => input.disabled && event.preventDefault());
  fill(panel, zone, replacing, progress, list);

  const remove = async (name) => {
    if (!confirm(`Remove ${name} from ${group}?`)) return;
    await request(fileAddress(group, name), {}, { method: "DELETE" });
    await refresh();
  };
  return ({ files, may_accept: isAdministrator }) => {
    present = files.filter((file) => !file.is_setting).map(({ name }) => name);
    replacing.hidden = !present.length;
    fill(
      list,
      files.map(({ name, size_bytes: bytes, is_setting: isSetting }) =>
        h(
          "li",
          {},
          h("span", {}, name),
          note(bytes < 1e6 ? `${number(bytes / 1e3)} kB` : `${number(bytes / 1e6)} MB`),
          (isAdministrator || !isSetting) &&
            action("Remove", () => remove(name), { class: "link", "aria-label": `Remove ${name}` }),
        ),
      ),
    );
  };
}
