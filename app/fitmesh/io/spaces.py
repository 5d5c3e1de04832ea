"""3D Slicer's SPACE=LPS or SPACE=RAS in a mesh's header."""

import re

from fitmesh.io.text import as_utf8

_SPACE = re.compile(rb"(?i)SPACE\s*=\s*(RAS|LPS)")
_HEADER_LETTERS = 1000  # Of a text format whose header is only its first comments.


def space_in(header: bytes) -> str:
    found = _SPACE.search(header)
    return found[1].upper().decode() if found else "LPS"


def space_in_text(text: bytes) -> str:
    return space_in(text[:_HEADER_LETTERS])


def with_space(header: bytes, space: str, place: bytes, note: bytes) -> bytes:
    """The header with its SPACE changed. If it names none, `note` replaces the first match of `place`."""
    header, count = _SPACE.subn(label := f"SPACE={space}".encode(), header)
    return header if count else re.sub(place, note % label, header, count=1)


def text_with_space(data: bytes, space: str, place: bytes, note: bytes) -> bytes:
    text, encoding = as_utf8(data)
    return encoding.restored(with_space(text[:_HEADER_LETTERS], space, place, note) + text[_HEADER_LETTERS:])
