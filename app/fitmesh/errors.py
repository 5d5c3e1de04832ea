"""The one error that means "your input", not "our bug"."""


class InputError(ValueError):
    """Input that is refused. The message names the file or key and the cause; the command exits with 2."""
