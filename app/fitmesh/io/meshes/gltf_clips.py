"""A glTF's animation clips, made to play on a fitted skeleton as they did on the source's."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from fitmesh.io.meshes.gltf_scene import Part, inverse_binds, local_matrix, parents_of, skin_weights, world_matrices
from fitmesh.io.meshes.gltf_store import Store

MOST_VERTICES = 20_000  # Of a part, among which its lowest point is sought.
_UNSEEN = 1e-5  # A share of the height.
_SPLINE_STEPS = 8  # Samples from one key to the next.
_KINDS = {"translation": "VEC3", "rotation": "VEC4", "scale": "VEC3"}

Clip = dict[str, Any]
Body = tuple[Store, list[Part], np.ndarray]  # With the vertices at rest.


def own_sampler(clip: Clip, channel: dict[str, Any]) -> dict[str, Any]:
    """The channel's sampler, copied if other channels use it too."""
    sampler: dict[str, Any] = clip["samplers"][channel["sampler"]]
    if sum(other["sampler"] == channel["sampler"] for other in clip["channels"]) > 1:
        channel["sampler"], sampler = len(clip["samplers"]), dict(sampler)
        clip["samplers"].append(sampler)
    return sampler


def shift_channel(store: Store, clip: Clip, channel: dict[str, Any], shift: np.ndarray) -> None:
    """Adds one vector, or one for each key, to a keyed translation."""
    sampler = own_sampler(clip, channel)
    values = store.read(sampler["output"], 3).astype(np.float64)
    values[_value_rows(sampler)] += shift
    sampler["output"] = store.add(values, "VEC3")


def stand_clips(source: Body, fit: Body, up: np.ndarray) -> None:
    """Frees each clip of the whole body from the scan's pose, and keeps the body as far above the floor as it was.

    The floor is the lowest point at rest. A clip that moves only a part, such as a hand, stays a layer over others.
    """
    (old, _, before), (store, parts, _) = source, fit
    skins = {store.entry("nodes", part.node)["skin"] for part in parts if part.is_skinned(store)}
    joints, parents = {joint for skin in skins for joint in store.entry("skins", skin)["joints"]}, parents_of(store)
    lines: dict[int, set[int]] = {}  # Each node with its ancestors.
    for node in dict(world_matrices(store)):
        lines[node] = {node} | lines.get(parents.get(node, -1), set())
    clips = [*zip(old.document.get("animations", []), store.document.get("animations", []))]
    if not joints or not clips:
        return
    height_before, height_after = _heights(source, up), _heights(fit, up)
    for original, clip in clips:
        channels = _channels(clip)
        keyed = {node for node, _ in channels}
        if 2 * sum(bool(lines[joint] & keyed) for joint in joints) <= len(joints):
            continue
        times, is_stepped = _times(store, clip), all(_interpolation(clip, one) == "STEP" for one in channels.values())
        for joint in sorted(joints):
            if (joint, "rotation") not in channels:
                rest = _pose(old.entry("nodes", joint))["rotation"]
                _add_channel(store, clip, joint, "rotation", times[[0, -1]][: len(times)], rest)
        poses = _played(store, clip, times)
        lifts = height_before(_played(old, original, times)) - height_after(poses)
        if np.abs(lifts).max() > _UNSEEN * np.ptp(before @ up):
            for root in sorted(joint for joint in joints if len(lines[joint] & joints) == 1):
                shifts = np.linalg.pinv(poses[parents.get(root, -1)][:, :3, :3]) @ up * lifts[:, None]
                _shift_joint(store, clip, root, times, shifts, is_stepped)


def _heights(body: Body, up: np.ndarray) -> Callable[[dict[int, np.ndarray]], np.ndarray]:
    """From the nodes' (T,4,4) world matrices to (T,) how far the skin's lowest point is above that at rest."""
    from scipy.sparse import csr_matrix

    store, parts, vertices = body
    skinned = [part for part in parts if part.is_skinned(store)]
    floor, skins = min((vertices[part.rows] @ up).min() for part in skinned), []
    for part in skinned:
        skin = store.entry("skins", store.entry("nodes", part.node)["skin"])
        binds = inverse_binds(store, skin)
        some = slice(None, None, (part.rows.stop - part.rows.start) // MOST_VERTICES + 1)
        numbers, weights = (values[some] for values in skin_weights(store, part.attributes))
        points = np.c_[(part.local(vertices) + part.morphs["POSITION"])[some], np.ones(len(weights))]
        shares, columns = weights[:, :, None] * points[:, None], 4 * numbers[:, :, None].astype(int) + np.arange(4)
        starts = np.arange(0, shares.size + 1, shares[0].size)
        blend = csr_matrix((shares.ravel(), columns.ravel(), starts), (len(points), 4 * len(binds)))
        skins.append((skin["joints"], binds, blend))

    def heights(poses: dict[int, np.ndarray]) -> np.ndarray:
        lowest = []
        for joints, binds, blend in skins:
            bones = np.hstack([up @ poses[joint][:, :3] @ bind for joint, bind in zip(joints, binds)])
            lowest.append([(blend @ moment).min() for moment in bones])
        return np.min(lowest, axis=0) - floor

    return heights


def _played(store: Store, clip: Clip, times: np.ndarray) -> dict[int, np.ndarray]:
    """Each node's (T,4,4) world matrices. -1 is the world."""
    from scipy.spatial.transform import Rotation

    channels, parents = _channels(clip), parents_of(store)
    worlds = {-1: np.tile(np.eye(4), (len(times), 1, 1))}
    for node in dict(world_matrices(store)):
        local = local_matrix(entry := store.entry("nodes", node))
        if keyed := {path: channels[node, path] for path in _KINDS if (node, path) in channels}:
            pose = _pose(entry) | {path: _sampled(store, clip, channel, times) for path, channel in keyed.items()}
            turns = Rotation.from_quat(pose["rotation"] + (0, 0, 0, 1e-20)).as_matrix()
            local = worlds[-1].copy()
            local[:, :3, :3], local[:, :3, 3] = turns * pose["scale"][..., None, :], pose["translation"]
        worlds[node] = worlds[parents.get(node, -1)] @ local
    return worlds


def _pose(node: dict[str, Any]) -> dict[str, np.ndarray]:
    """Its translation, rotation and scale."""
    from scipy.spatial.transform import Rotation

    if "matrix" not in node:
        defaults = {"translation": (0, 0, 0), "rotation": (0, 0, 0, 1), "scale": (1, 1, 1)}
        return {path: np.array(node.get(path, default), float) for path, default in defaults.items()}
    matrix = local_matrix(node)
    scale = np.linalg.norm(matrix[:3, :3], axis=0) * np.sign(np.linalg.det(matrix))
    rotation = Rotation.from_matrix(matrix[:3, :3] / scale if scale.all() else np.eye(3))
    return {"translation": matrix[:3, 3], "rotation": rotation.as_quat(), "scale": scale}


def _channels(clip: Clip) -> dict[tuple[int, str], dict[str, Any]]:
    """Those that move a node, by that node and the path."""
    moving = (one for one in clip["channels"] if one["target"]["path"] in _KINDS and "node" in one["target"])
    return {(one["target"]["node"], one["target"]["path"]): one for one in moving}


def _value_rows(sampler: dict[str, Any]) -> slice:
    """A spline has a tangent on each side of every value."""
    return slice(1, None, 3) if sampler.get("interpolation") == "CUBICSPLINE" else slice(None)


def _keys(store: Store, clip: Clip, channel: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    sampler = clip["samplers"][channel["sampler"]]
    return store.read(sampler["input"], 1)[:, 0], store.read(sampler["output"])[_value_rows(sampler)].astype(float)


def _interpolation(clip: Clip, channel: dict[str, Any]) -> str:
    return str(clip["samplers"][channel["sampler"]].get("interpolation", "LINEAR"))


def _times(store: Store, clip: Clip) -> np.ndarray:
    """Those of all keys, and some between them where a spline may swing."""
    channels = _channels(clip).values()
    keys = np.unique(np.concatenate([_keys(store, clip, channel)[0] for channel in channels]))
    steps = _SPLINE_STEPS if any(_interpolation(clip, channel) == "CUBICSPLINE" for channel in channels) else 1
    return np.unique(np.r_[np.linspace(keys[:-1], keys[1:], steps, endpoint=False).ravel(), keys].astype(np.float32))


def _sampled(store: Store, clip: Clip, channel: dict[str, Any], times: np.ndarray) -> np.ndarray:
    """A channel's values. Quaternions are mixed linearly, and are not of unit length."""
    keys, values = _keys(store, clip, channel)
    before = (np.searchsorted(keys, times, "right") - 1).clip(0)
    if _interpolation(clip, channel) == "STEP":
        return values[before]
    if _interpolation(clip, channel) == "CUBICSPLINE":
        after, tangents = (
            np.minimum(before + 1, len(keys) - 1),
            store.read(clip["samplers"][channel["sampler"]]["output"]),
        )
        span = (keys[after] - keys[before])[:, None]
        t = ((times - keys[before])[:, None] / np.where(span > 0, span, 1)).clip(0, 1)
        swing = span * t * (1 - t) * ((1 - t) * tangents[3 * before + 2] - t * tangents[3 * after])
        return values[before] + t**2 * (3 - 2 * t) * (values[after] - values[before]) + swing
    if channel["target"]["path"] == "rotation":  # A quaternion and its negative are one turn.
        values[1:] *= np.cumprod(np.where((values[1:] * values[:-1]).sum(axis=1) < 0, -1, 1))[:, None]
    return _interpolated(times, keys, values)


def _interpolated(times: np.ndarray, keys: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.column_stack([np.interp(times, keys, column) for column in values.T])


def _shift_joint(store: Store, clip: Clip, joint: int, times: np.ndarray, shifts: np.ndarray, is_stepped: bool) -> None:
    """Its translation gets a key at each of the times."""
    if (joint, "translation") not in _channels(clip):
        _add_channel(store, clip, joint, "translation", times[:1], _pose(store.entry("nodes", joint))["translation"])
    channel = _channels(clip)[joint, "translation"]
    keys, values = _keys(store, clip, channel)
    # A joint that jumps in a smooth clip must not glide. Exporters also write what is constant as steps.
    if (
        _interpolation(clip, channel) == "STEP"
        and np.ptp(values, axis=0).max() > np.abs(shifts).max()
        and not is_stepped
    ):
        shift_channel(store, clip, channel, _interpolated(keys, times, shifts))
    else:
        sampler = _sampler(store, times, _sampled(store, clip, channel, times) + shifts, "VEC3")
        own_sampler(clip, channel).update(sampler, interpolation="STEP" if is_stepped else "LINEAR")


def _add_channel(store: Store, clip: Clip, node: int, path: str, times: np.ndarray, values: np.ndarray) -> None:
    if "matrix" in (entry := store.entry("nodes", node)):  # glTF animates no node that has a matrix.
        entry.update({name: value.tolist() for name, value in _pose(entry).items()})
        del entry["matrix"]
    clip["channels"].append({"sampler": len(clip["samplers"]), "target": {"node": node, "path": path}})
    clip["samplers"].append(_sampler(store, times, values * np.ones((len(times), 1)), _KINDS[path]))


def _sampler(store: Store, times: np.ndarray, values: np.ndarray, kind: str) -> dict[str, int]:
    keys = store.add(times[:, None], "SCALAR")
    store.entry("accessors", keys).update(min=[float(times[0])], max=[float(times[-1])])
    return {"input": keys, "output": store.add(values, kind)}
