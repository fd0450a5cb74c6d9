import { poll } from "../shared/api.js";
import { byId } from "../shared/dom.js";
import { followStatus } from "../shared/status.js";
import { followAddress } from "./address.js";
import { startAppearance } from "./appearance.js";
import { startColourPanel } from "./colour_panel.js";
import { startControls } from "./controls.js";
import { startDetails } from "./details.js";
import { startFilters } from "./filters.js";
import { startGround } from "./ground.js";
import { startHistory } from "./history.js";
import { startImagery } from "./imagery.js";
import { startLayerList } from "./layer_list.js";
import { refreshLayers } from "./layers.js";
import { startMeasure } from "./measure.js";
import { showConnection, startMessage } from "./message.js";
import { refreshMeters } from "./meters.js";
import { startModes } from "./modes.js";
import { startParts } from "./parts.js";
import { startRooms } from "./rooms.js";
import { startSearch } from "./search.js";
import { startSection } from "./section.js";
import { followSelection } from "./selecting.js";
import { startTree } from "./tree.js";

const LAYERS_EVERY_SECONDS = 4;
const METERS_EVERY_SECONDS = 30;

export function start() {
  byId("tools").hidden = matchMedia("(max-width: 900px)").matches;
  startGround();
  startImagery();
  startAppearance();
  startLayerList();
  startColourPanel();
  startFilters();
  startParts();
  startTree();
  startRooms();
  startModes();
  startHistory();
  startSection();
  startMeasure();
  followSelection();
  startDetails();
  startSearch();
  startControls();
  startMessage();
  followAddress();
  poll(LAYERS_EVERY_SECONDS, () => refreshLayers().then(() => showConnection(null), showConnection));
  poll(METERS_EVERY_SECONDS, refreshMeters);
  let linkedAt;
  followStatus((status) => {
    const links = status?.partitions.find((row) => row.flow === "site" && row.state !== "running");
    if (links && links.last_run_at !== linkedAt && linkedAt !== undefined) refreshMeters();
    linkedAt = links?.last_run_at ?? linkedAt ?? null;
  });
}
