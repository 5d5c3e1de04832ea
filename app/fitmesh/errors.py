"""The one error that means "your input", not "our bug"."""

import functools
import sys


class InputError(ValueError):
    """Input that is refused. The message names the file or key and the cause; the command exits with 2."""


OUT_OF_MEMORY = "There is not enough memory for this. Use a coarser source or a smaller scan, or fewer jobs at once."


class SetupError(ImportError):
    """Installed packages that cannot work together."""


@functools.cache
def check_torch() -> None:
    """Before torch is imported, which would print a long warning and then fail at its first array."""
    from importlib.metadata import distributions

    torch, numpy = (next((found.version for found in distributions(name=name)), "") for name in ("torch", "numpy"))
    too_old = ("2.0.", "2.1.", "2.2.", *(["2.3.", "2.4.0"] if sys.platform == "win32" else []))
    if torch.startswith(too_old) and numpy and not numpy.startswith("1."):
        cure = "Run: pip install --upgrade torch, or else pip install 'numpy<2'"
        raise SetupError(f"torch {torch} does not work with NumPy {numpy}. {cure}")
