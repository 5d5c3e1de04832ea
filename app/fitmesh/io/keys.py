"""The keys that name files, and the two spellings of a config: nested, and with dotted keys."""

from __future__ import annotations

from typing import Any

REGION_KEYS = ("regions.fixed", "regions.ignore", "regions.stiff", "regions.target_ignore")
LANDMARK_KEYS = ("landmarks", "source_landmarks", "target_landmarks", "manual_landmarks")
KEYS_OF_A_TARGET = ("landmarks", "target_landmarks", "manual_landmarks", "regions.target_ignore")
INPUT_KEYS = ("source", "target", *LANDMARK_KEYS, *REGION_KEYS, "blendshapes", "model", "refine")


def flatten(tree: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested groups as dotted keys."""
    flat = {}
    for key, value in tree.items():
        if isinstance(value, dict) and value:
            flat.update(flatten(value, f"{prefix}{key}."))
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def nest(flat: dict[str, Any]) -> dict[str, Any]:
    """Dotted keys as nested groups."""
    tree: dict[str, Any] = {}
    for key, value in flat.items():
        *groups, name = key.split(".")
        node = tree
        for group in groups:
            node = node.setdefault(group, {})
        node[name] = value
    return tree
