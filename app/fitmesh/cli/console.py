"""What the command says, and how it ends."""

from __future__ import annotations

import enum
import shutil
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tqdm import tqdm


class Exit(enum.IntEnum):
    OK = 0
    JOBS_FAILED = 1
    REFUSED = 2
    POOR = 3
    INTERRUPTED = 130


def progress_bar(total: float, layout: str, **style: Any) -> tqdm:
    """A bar that shows only on a terminal, and leaves nothing behind."""
    from tqdm import tqdm

    width = min(shutil.get_terminal_size().columns or 80, 80) - 1  # Some terminals say 0, which would hide the bar.
    return tqdm(total=total, bar_format=layout, disable=None, leave=False, ncols=width, nrows=20, **style)
