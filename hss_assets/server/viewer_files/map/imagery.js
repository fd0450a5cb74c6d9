import { config } from "../shared/config.js";
import { h } from "../shared/dom.js";
import { Cesium } from "./cesium.js";
import { showBackdropProblem } from "./message.js";
import { scene } from "./scene.js";

export function startImagery() {
  if (!config.imagery_url) return;
  // A credit is HTML.
  const credit = config.imagery_credit && h("span", {}, config.imagery_credit).outerHTML;
  const provider = new Cesium.UrlTemplateImageryProvider({
    url: config.imagery_url,
    maximumLevel: config.imagery_max_level,
    credit: credit ? new Cesium.Credit(credit, true) : undefined,
  });
  // Regional imagery lacks most of the world's tiles, so only having none at all is a fault.
  let hasAny = false;
  const requestImage = provider.requestImage.bind(provider);
  provider.requestImage = (...tile) =>
    requestImage(...tile)?.then((image) => {
      if (!hasAny) showBackdropProblem("imagery", null);
      hasAny = true;
      return image;
    });
  provider.errorEvent.addEventListener(() => hasAny || showBackdropProblem("imagery", config.imagery_url));
  scene.imageryLayers.addImageryProvider(provider);
}
