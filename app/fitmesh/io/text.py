"""The one place where bytes become text."""

from __future__ import annotations

import logging
from dataclasses import dataclass

logging.getLogger("bs4.dammit").setLevel(logging.ERROR)  # It takes an empty text for one that it could not decode.

_UNMARKED = ("utf-8", "cp1252", "latin-1")  # For text without a byte-order mark. The last takes any bytes.


@dataclass(frozen=True)
class Encoding:
    name: str
    mark: bytes

    def restored(self, utf8: bytes) -> bytes:
        return self.mark + (utf8 if self.name == "utf-8" else utf8.decode().encode(self.name, "replace"))


def as_utf8(data: bytes) -> tuple[bytes, Encoding]:
    """Any text as UTF-8 without a mark, and the way back to exactly these bytes."""
    from bs4.dammit import UnicodeDammit

    found = UnicodeDammit(data, user_encodings=_UNMARKED)
    encoding = Encoding(found.original_encoding or "utf-8", data[: len(data) - len(found.markup)])
    return (found.unicode_markup or "").encode(), encoding


def decoded(data: bytes) -> str:
    return as_utf8(data)[0].decode()
