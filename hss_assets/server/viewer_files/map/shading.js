// Light from over the viewer's shoulder, whatever the hour, so that colours stay those of the legend.

import { DEPTH } from "../shared/palette.js";
import { Cesium } from "./cesium.js";
import { heightsOf } from "./extent.js";
import { camera } from "./scene.js";

export const HEIGHT_BREAKS_M = [5, 10, 15, 30];
/** A model's elements carry no height. Those styled in this colour are banded by their level instead. */
export const BY_LEVEL = "#fefefe";

const { Cartesian3, Cartesian4, Cartographic, Matrix4, UniformType } = Cesium;

const glslColour = (css) => `vec3(${Cesium.Color.fromCssColorString(css).toBytes().slice(0, 3)}) / 255.0`;

const FRAGMENT = `
  void fragmentMain(FragmentInput fsInput, inout czm_modelMaterial material) {
    vec3 position = fsInput.attributes.positionEC;
    vec3 normal = normalize(cross(dFdx(position), dFdy(position)));
    #ifdef HAS_NORMALS
    normal = material.normalEC;
    #endif
    if (u_banded && all(greaterThan(material.diffuse, vec3(0.98)))) {
      float height = dot(u_floor.xyz, position) + u_floor.w;
      vec3 band = ${HEIGHT_BREAKS_M.map((top, index) => `height < ${top}.0 ? ${glslColour(DEPTH[index])} :`).join(" ")}
        ${glslColour(DEPTH.at(-1))};
      material.diffuse = czm_srgbToLinear(band);
    }
    vec3 light = normalize(u_floor.xyz + vec3(-0.7, -0.3, 0.9));
    material.diffuse *= 0.4 + 0.68 * max(dot(normal, light), 0.0);
  }`;

export function shade(tileset, banded) {
  tileset.customShader ??= new Cesium.CustomShader({
    lightingModel: Cesium.LightingModel.UNLIT,
    uniforms: {
      u_banded: { type: UniformType.BOOL, value: false },
      u_floor: { type: UniformType.VEC4, value: new Cartesian4() },
    },
    fragmentShaderText: FRAGMENT,
  });
  tileset.customShader.setUniform("u_banded", banded);
}

/** Before each frame: the plane under the tileset in eye coordinates, since a GPU's floats cannot hold the earth's. */
export function placeFloor(tileset) {
  const middle = Cartographic.fromCartesian(tileset.boundingSphere.center);
  if (!middle) return;
  const foot = Cartesian3.fromRadians(middle.longitude, middle.latitude, heightsOf(tileset).bottom);
  const up = Cesium.Ellipsoid.WGS84.geodeticSurfaceNormal(foot);
  Matrix4.multiplyByPoint(camera.viewMatrix, foot, foot);
  Matrix4.multiplyByPointAsVector(camera.viewMatrix, up, up);
  tileset.customShader?.setUniform("u_floor", new Cartesian4(up.x, up.y, up.z, -Cartesian3.dot(up, foot)));
}
