"""The pose in which a glTF stands before any animation: its morph targets' weights, and its skins."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from hss_assets.bim.plant.gltf_file import GltfFile


@dataclass(frozen=True)
class Pose:
    weights: tuple[float, ...] = ()
    skin: int | None = None


def pose_of(node: Mapping[str, Any], mesh: Mapping[str, Any]) -> Pose | None:
    """None where the mesh stands as it is stored."""
    weights = tuple(node.get("weights") or mesh.get("weights") or ())
    is_skinned = "skin" in node and all("JOINTS_0" in one["attributes"] for one in mesh["primitives"])
    return Pose(weights, node["skin"] if is_skinned else None) if any(weights) or is_skinned else None


def apply_pose(
    file: GltfFile,
    pose: Pose,
    primitive: Mapping[str, Any],
    attribute: Callable[..., Any],
    node_matrix: Callable[[int], np.ndarray],
) -> np.ndarray:
    """The primitive's positions. A skin leaves them in the scene's coordinates, not in their node's."""
    positions = attribute("POSITION", 3).astype(np.float64)
    for weight, target in zip(pose.weights, primitive.get("targets", ()), strict=False):
        if weight and "POSITION" in target:
            positions += weight * file.accessor(target["POSITION"])
    if pose.skin is None:
        return positions
    skin = file.item("skins", pose.skin)
    joints = np.array([node_matrix(joint) for joint in skin["joints"]])
    if "inverseBindMatrices" in skin:
        stored = file.accessor(skin["inverseBindMatrices"])[: len(joints)]
        joints = joints @ stored.reshape(-1, 4, 4).transpose(0, 2, 1)
    points = np.column_stack([positions, np.ones(len(positions))])
    moved = np.zeros_like(points)
    for name in primitive["attributes"]:
        if name.startswith("JOINTS_"):
            shares = attribute(name.replace("JOINTS", "WEIGHTS"), 4)
            for joint, share in zip(attribute(name, 4).astype(np.int64).T, shares.T, strict=True):
                moved += share[:, None] * np.einsum("nij,nj->ni", joints[joint], points)
    # The fourth coordinate is the sum of the weights, whatever type they are stored in.
    return np.divide(moved[:, :3], moved[:, 3:], out=positions, where=moved[:, 3:] > 0)
