"""The one place where bytes become text."""

from __future__ import annotations

import math
from codecs import BOM_UTF8
from dataclasses import dataclass

from charset_normalizer import from_bytes

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]  # The last takes any bytes.


@dataclass(frozen=True)
class Encoding:
    name: str
    mark: bytes

    def restored(self, utf8: bytes) -> bytes:
        return self.mark + (utf8 if self.name == "utf_8" else utf8.decode().encode(self.name, "replace"))


def as_utf8(data: bytes) -> tuple[bytes, Encoding]:
    """Any text as UTF-8 without a mark, and the way back to exactly these bytes."""
    body = data.removeprefix(BOM_UTF8)  # Exporters write this mark before Latin-1 comments too.
    # Numbers are no prose. With a sample of one letter, the encoding goes by what is valid, not by what reads well.
    found = from_bytes(
        body, steps=1, chunk_size=1, threshold=math.inf, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    )[0]
    name = found.encoding + (("_le" if body[0] == 0xFF else "_be") if found.encoding in ("utf_16", "utf_32") else "")
    return str(found).encode(), Encoding(name, BOM_UTF8 * (body != data) + ("\ufeff" * found.bom).encode(name))


def decoded(data: bytes) -> str:
    return as_utf8(data)[0].decode()
