"""Offline pages, from the templates in assets/. Whatever is not Markup is escaped, so users' text stays text."""

from __future__ import annotations

import base64
import functools
import hashlib
import os
from importlib import resources
from typing import Any
from urllib.parse import quote

import jinja2
import numpy as np
from markupsafe import Markup

from fitmesh.visuals.words import number, percent, places, printable


def document(template: str, title: str, scripts: tuple[str, ...], styles: tuple[str, ...] = (), **values: Any) -> str:
    """A whole page. Its policy lets the browser run these scripts and styles only, and fetch nothing."""
    script, style = ("".join(map(_asset, names)) for names in ((*scripts, "links.js"), ("page.css", *styles)))
    policy = f"default-src 'none'; img-src data:; style-src {_digest(style)}; script-src {_digest(script)}"
    page = _templates().get_template(template)
    return page.render(title=title, policy=Markup(policy), script=Markup(script), style=Markup(style), **values)


def element(tag: str, *children: object, **attributes: object) -> Markup:
    """For computed SVG. In an attribute's name, _ stands for -, and `kind` for class."""
    names = ("class" if name == "kind" else name.replace("_", "-") for name in attributes)
    values = (f"{value:.1f}" if isinstance(value, float) else _shown(value) for value in attributes.values())
    inside = Markup().join(Markup(' {}="{}"').format(*pair) for pair in zip(names, values))
    return Markup("<{0}{1}>{2}</{0}>").format(tag, inside, Markup().join(map(_shown, children)))


def packed_positions(points: np.ndarray) -> dict[str, Any]:
    """Sixteen bits a coordinate. The few strays that would coarsen all the rest are pulled in."""
    reach = min(float(np.abs(points).max()), 4 * float(np.median(np.abs(points[..., ::16, :]))) + 2) or 1.0
    whole = (np.clip(points / reach, -1, 1) * 32767).round().astype("<i2")
    return {"unit": reach / 32767, "data": as_base64(whole.tobytes())}


def packed_indices(faces: np.ndarray) -> dict[str, Any]:
    width = 2 if faces.max(initial=0) < 2**16 else 4
    return {"width": width, "data": as_base64(faces.astype(f"<u{width}").tobytes())}


def as_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


@functools.cache
def _templates() -> jinja2.Environment:
    loader = jinja2.FunctionLoader(_asset)
    templates = jinja2.Environment(loader=loader, autoescape=True, finalize=_shown, undefined=jinja2.StrictUndefined)
    templates.filters |= {"number": number, "percent": percent, "address": lambda path: quote(os.fsencode(path))}
    templates.filters["colour"] = lambda channels: "#" + bytes(map(int, channels)).hex()
    templates.filters["places"] = places
    return templates


def _shown(value: object) -> str:
    return value if isinstance(value, Markup) else "\n".join(map(printable, str(value).split("\n")))


def _asset(name: str) -> str:
    return (resources.files("fitmesh.visuals") / "assets" / name).read_text(encoding="utf-8")


def _digest(source: str) -> str:
    return f"'sha256-{as_base64(hashlib.sha256(source.encode()).digest())}'"
