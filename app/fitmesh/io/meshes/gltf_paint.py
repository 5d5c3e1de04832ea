"""The colours of a glTF scene: vertex colours, times the material's factor, times its texture."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from fitmesh.io.meshes.gltf_store import Store
from fitmesh.io.shape_file import Paint, from_linear


def read_paint(
    store: Store, count: int, drawn: Iterable[tuple[slice, dict[str, Any], np.ndarray]], image: Callable[[int], bytes]
) -> Paint:
    """`drawn` gives each primitive with its rows among the `count` vertices, and its own triangles."""
    linear, uv, materials, varies = np.ones((count, 3)), [], [], False
    images: dict[int | None, bytes | None] = {}
    names: list[str] = []
    for rows, primitive, triangles in drawn:
        attributes, key, size = primitive["attributes"], primitive.get("material"), rows.stop - rows.start
        material = {} if key is None else store.entry("materials", key)
        surface = material.get("pbrMetallicRoughness", {})
        older = material.get("extensions", {}).get("KHR_materials_pbrSpecularGlossiness", {})
        use = surface.get("baseColorTexture") or older.get("diffuseTexture", {})
        own = np.ones((size, 3))
        if "COLOR_0" in attributes:
            values, varies = store.read(attributes["COLOR_0"])[:, :3], True
            own = values if values.dtype.kind == "f" else values / np.iinfo(values.dtype).max
        used = np.unique(triangles) if len(triangles) else slice(None)
        linear[rows][used] = own[used] * surface.get("baseColorFactor", older.get("diffuseFactor", [1] * 3))[:3]
        number = attributes.get(f"TEXCOORD_{use.get('texCoord', 0)}")
        uv.append((np.full((size, 2), np.nan) if number is None else _placed(store.read(number, 2), use))[triangles])
        if key not in images:
            texture = store.entry("textures", use["index"]) if "index" in use else {}
            source = texture.get("extensions", {}).get("EXT_texture_webp", texture).get("source")
            images[key] = None if source is None else image(source)
            names.append(str(material.get("name", "")))
        materials.append(np.full(len(triangles), list(images).index(key)))
    colours = from_linear(linear) if varies or (linear != 1).any() else None
    is_flat = not varies and not any(images.values())
    tints = colours is not None
    return Paint(colours, np.vstack(uv), np.hstack(materials), [*images.values()], tints, is_flat, names)


def _placed(uv: np.ndarray, texture: dict[str, Any]) -> np.ndarray:
    """Texture coordinates after KHR_texture_transform, with v upward."""
    change = texture.get("extensions", {}).get("KHR_texture_transform", {})
    cos, sin = np.cos(change.get("rotation", 0)), np.sin(change.get("rotation", 0))
    uv = (uv * np.array(change.get("scale", 1), float)) @ [[cos, -sin], [sin, cos]] + change.get("offset", 0)
    return uv * [1, -1] + [0, 1]
