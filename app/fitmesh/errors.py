"""The one error that means "your input", not "our bug"."""


class InputError(ValueError):
    """Input that is refused. The message names the file or key and the cause; the command exits with 2."""


OUT_OF_MEMORY = "There is not enough memory for this. Use a coarser source or a smaller scan, or fewer jobs at once."


def is_out_of_memory(problem: BaseException) -> bool:
    """torch says so by a RuntimeError, as Python does when a thread has no room for its stack."""
    signs = "can't allocate memory", "out of memory", "bad_alloc", "can't start new thread"
    return isinstance(problem, MemoryError) or any(sign in str(problem) for sign in signs)
