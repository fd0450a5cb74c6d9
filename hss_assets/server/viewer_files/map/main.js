import { byId, fill, h, problem } from "../shared/dom.js";
import { openPage } from "../shared/page.js";

try {
  await openPage();
  // Imported late, so that the page can say so if CesiumJS or WebGL is missing.
  (await import("./start.js")).start();
} catch (error) {
  fill(
    byId("message"),
    h("h2", {}, "The map cannot start"),
    problem(error, () => location.reload()),
  );
}
