import { config } from "../shared/config.js";

const base = new URL(config.cesium_url, location.href).href;
window.CESIUM_BASE_URL = base;

export const Cesium = await import(`${base}index.js`).catch((cause) => {
  throw new Error(`CesiumJS could not be loaded from ${base}.`, { cause });
});
