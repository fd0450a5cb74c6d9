// Light from over the viewer's shoulder, whatever the hour, so that colours stay those of the legend.
// The same shader leaves out what is cut away.

import { DEPTH, GHOST } from "../shared/palette.js";
import { Cesium } from "./cesium.js";
import { cutsOf, planeAt } from "./cuts.js";
import { heightsOf } from "./extent.js";
import { camera } from "./scene.js";
import { shownLayers, state } from "./state.js";

export const HEIGHT_BREAKS_M = [5, 10, 15, 30];
/** A model's elements carry no height. Those styled in this colour are banded by their level instead. */
export const BY_LEVEL = "#fefefe";

const { Cartesian3, Cartesian4, Matrix4, UniformType } = Cesium;

const GAMMA = 2.2;
const WINDOW = { radii: 1.3, metres: 0.5 };

/** CesiumJS takes a style's colour to be linear, and would show it paler than the legend does. */
export function linear(css) {
  const { red, green, blue } = Cesium.Color.fromCssColorString(css);
  return new Cesium.Color(red ** GAMMA, green ** GAMMA, blue ** GAMMA);
}

const asVector = (css) => Cartesian3.fromArray(Cesium.Color.pack(linear(css), []));

const glslColour = (css) => `vec3(${Cesium.Color.fromCssColorString(css).toBytes().slice(0, 3)}) / 255.0`;

// In a cut, a wall is seen from within. Its underside is lifted clear of the floor that it stands on.
const VERTEX = `
  void vertexMain(VertexInput vsInput, inout czm_modelVertexOutput vsOutput) {
    #ifdef HAS_NORMALS
    if (u_cut != vec4(0.0) && dot(normalize(czm_normal * vsInput.attributes.normalMC), u_floor.xyz) < -0.9)
      vsOutput.positionMC += inverse(mat3(czm_modelView)) * (0.03 * u_floor.xyz);
    #endif
  }`;

const FRAGMENT = `
  void fragmentMain(FragmentInput fsInput, inout czm_modelMaterial material) {
    vec3 position = fsInput.attributes.positionEC;
    vec3 normal = normalize(cross(dFdx(position), dFdy(position)));
    #ifdef HAS_NORMALS
    normal = material.normalEC;
    #endif
    if (dot(u_cut.xyz, position) + u_cut.w > 0.0 || dot(u_under.xyz, position) + u_under.w > 0.0) discard;
    bool isGhost = distance(material.diffuse, u_ghost) < 0.01;
    if (u_solidsOnly && isGhost) discard;
    if (u_window.w > 0.0 && distance(material.diffuse, u_selected) > 0.01) {
      float along = dot(position, u_window.xyz) / dot(u_window.xyz, u_window.xyz);
      if (along < 1.0 && distance(position, along * u_window.xyz) < along * u_window.w) discard;
    }
    if (u_cut != vec4(0.0) && czm_backFacing() && !isGhost && distance(material.diffuse, u_selected) > 0.01) {
      material.diffuse = vec3(0.03);
      return;
    }
    if (u_banded && all(greaterThan(material.diffuse, vec3(0.98)))) {
      float height = dot(u_floor.xyz, position) + u_floor.w;
      vec3 band = ${HEIGHT_BREAKS_M.map((top, index) => `height < ${top}.0 ? ${glslColour(DEPTH[index])} :`).join(" ")}
        ${glslColour(DEPTH.at(-1))};
      material.diffuse = czm_srgbToLinear(band);
    }
    vec3 light = normalize(u_floor.xyz + vec3(-0.7, -0.3, 0.9));
    material.diffuse *= 0.4 + 0.68 * max(dot(normal, light), 0.0);
  }`;

export function shade(tileset, banded, selectedColour) {
  const vectors = ["u_floor", "u_cut", "u_under", "u_window"];
  tileset.customShader ??= new Cesium.CustomShader({
    lightingModel: Cesium.LightingModel.UNLIT,
    uniforms: {
      u_banded: { type: UniformType.BOOL, value: false },
      u_solidsOnly: { type: UniformType.BOOL, value: false },
      u_ghost: { type: UniformType.VEC3, value: asVector(GHOST) },
      u_selected: { type: UniformType.VEC3, value: new Cartesian3() },
      ...Object.fromEntries(
        vectors.map((name) => [name, { type: UniformType.VEC4, value: new Cartesian4() }]),
      ),
    },
    vertexShaderText: VERTEX,
    fragmentShaderText: FRAGMENT,
  });
  tileset.customShader.setUniform("u_banded", banded);
  tileset.customShader.setUniform("u_selected", asVector(selectedColour));
}

/** Calls `pick` while what is pale lets it through. */
export function throughGhosts(pick) {
  const set = (value) =>
    shownLayers().forEach(({ tileset }) => tileset.customShader?.setUniform("u_solidsOnly", value));
  set(true);
  try {
    return pick();
  } finally {
    set(false);
  }
}

/** Before each frame. They are in eye coordinates, since a GPU's floats cannot hold the earth's. */
export function placeUniforms(layer) {
  const { tileset } = layer;
  const { cut, under } = cutsOf(layer);
  const sphere =
    state.seeThrough === "window" &&
    !state.lit &&
    !state.roomLayers.has(layer.key) &&
    state.selection?.layer === layer.key &&
    state.selectedSphere;
  const uniforms = {
    u_floor: inEye(planeAt(tileset, heightsOf(tileset).bottom)),
    u_cut: inEye(cut),
    u_under: inEye(under),
    u_window: sphere
      ? withW(pointInEye(sphere.center), WINDOW.radii * sphere.radius + WINDOW.metres)
      : Cartesian4.ZERO,
  };
  for (const [name, value] of Object.entries(uniforms)) tileset.customShader?.setUniform(name, value);
}

const withW = ({ x, y, z }, w) => new Cartesian4(x, y, z, w);

const pointInEye = (point) => Matrix4.multiplyByPoint(camera.viewMatrix, point, new Cartesian3());

function inEye(plane) {
  if (!plane) return Cartesian4.ZERO;
  const normal = Matrix4.multiplyByPointAsVector(camera.viewMatrix, plane.normal, new Cartesian3());
  return withW(normal, -Cartesian3.dot(normal, pointInEye(plane.point)));
}
