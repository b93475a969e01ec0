"""The exceptions that decide a case's status or the command's exit status."""


class Unsupported(Exception):
    """Raised by a problem or an implementation to skip a case. The message says why."""


class WrongResult(Exception):
    """The kernel failed a check. The message says where and by how much."""


class UsageError(Exception):
    """Bad arguments or input: one line for the user, and exit status 2."""


def one_line(error: BaseException) -> str:
    """An unexpected exception, with its type, in a form that fits a footnote."""
    message = " ".join(str(error).split())
    return f"{type(error).__name__}: {message:.400}" if message else type(error).__name__
