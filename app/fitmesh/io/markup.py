"""XML that is read tag by tag, so that values can be replaced while every other byte stays."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path
from xml.parsers import expat

from fitmesh.io.reading import refusal

_TAG = re.compile(rb"""(?:[^>"']|"[^"]*"|'[^']*')*""")


def parse_xml(path: Path, data: bytes, note: Callable[[str, dict[str, str], expat.XMLParserType], None]) -> None:
    """Calls `note` with each element's tag and attributes, and the parser, which knows where that is."""
    parser = expat.ParserCreate("utf-8")

    def refuse_entity(*_: object) -> None:
        raise refusal(path, "it declares an XML entity, and those are never expanded.", parser.CurrentLineNumber)

    parser.EntityDeclHandler = refuse_entity
    parser.StartElementHandler = lambda tag, attributes: note(tag, attributes, parser)
    try:
        parser.Parse(data, True)
    except expat.ExpatError as problem:
        cause = f"the XML is broken or cut off ({expat.ErrorString(problem.code)})."
        raise refusal(path, cause, problem.lineno) from None


def tag_end(data: bytes, start: int) -> int:
    """Where the closing bracket is of the tag at `start`."""
    found = _TAG.match(data, start)
    return found.end() if found else start
