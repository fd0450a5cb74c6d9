const CATEGORIES = [
  "#2f7fb3",
  "#e59a3c",
  "#4c9f70",
  "#c8584f",
  "#8a6bb8",
  "#46b3b8",
  "#d681b0",
  "#9c7453",
  "#a9b545",
  "#5d6d8c",
  "#ecc94b",
  "#94c2e6",
];
const GOLDEN_ANGLE = 137.5;

export const HEAT = ["#fbe9a6", "#f6bf63", "#e98a45", "#c8503c", "#84263a"];
export const DEPTH = ["#d9eec2", "#92cdb2", "#4ba6b8", "#2f74a8", "#283f83"];
export const CHANGE = ["#2166ac", "#7fb6d9", "#f4efdc", "#f0a07a", "#b2182b"];
export const NO_VALUE = "#cdd1d4";
export const GHOST = "#8a99a6";
export const LIT = "#ffb000";
export const SELECTED = "#ff2e88";
export const SELECTED_IN_HEAT = "#19d3f3";

export const categoryColour = (index) =>
  CATEGORIES[index] ?? `hsl(${Math.round((index * GOLDEN_ANGLE) % 360)}, 45%, ${45 + (index % 3) * 10}%)`;
