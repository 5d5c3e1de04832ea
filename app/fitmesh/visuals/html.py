"""The frame of an offline page: the report and the summary share it."""

from __future__ import annotations

import base64
import hashlib
import html
from importlib import resources

from fitmesh.visuals.words import number, printable

__all__ = ["asset", "document", "number", "text"]


def text(value: object) -> str:
    """Any value as text that is safe inside an element or a quoted attribute."""
    return html.escape("\n".join(printable(line) for line in str(value).split("\n")))


def asset(name: str) -> str:
    return (resources.files("fitmesh.visuals") / "assets" / name).read_text(encoding="utf-8")


def document(title: str, body: str, script: str = "", style: str = "") -> str:
    """A whole page. Its policy lets the browser run this script and style only, and fetch nothing."""
    style = asset("page.css") + style
    policy = f"default-src 'none'; img-src data:; style-src {_digest(style)}; script-src {_digest(script)}"
    return f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{text(title)}</title>
<link rel="icon" href="data:,">
<style>{style}</style>
</head>
<body>
{body}
<script>{script}</script>
</body>
</html>
"""


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
