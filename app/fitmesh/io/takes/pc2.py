"""PC2, the point cache: every vertex in every frame, with no faces and no frame rate."""

from __future__ import annotations

import struct
from pathlib import Path

from fitmesh.io.takes.take import Take


def write_pc2(path: Path, take: Take) -> None:
    version, first_frame, frames_a_sample = 1, 0, 1
    header = b"POINTCACHE2", version, len(take.first), first_frame, frames_a_sample, len(take.names)
    with open(path, "wb") as file:
        file.write(struct.pack("<12siiffi", *header))
        file.writelines(frame.astype("<f4").tobytes() for frame in take.frames)
