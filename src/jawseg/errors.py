"""The errors that jawseg raises on purpose."""


class JawsegError(Exception):
    """Input that cannot be handled rightly. The message names the cause and is fit to show to a user.

    Args:
        message: The cause, and what to do about it. It names no command-line flag.
        code: The kind of fault, for programs. By default the class's own.
    """

    code = "invalid_input"

    def __init__(self, message: str, *, code: str | None = None) -> None:
        super().__init__(message)
        if code:
            self.code = code


class NoJawError(JawsegError):
    """The scan was read, but shows no jaw.

    Args:
        message: What was looked for.
        code: By default "no_jaw".
    """

    code = "no_jaw"


class Cancelled(JawsegError):
    """Raised by a progress callback to stop the work. Nothing is written.

    Args:
        message: Why.
    """

    code = "cancelled"

    def __init__(self, message: str = "The work was cancelled.") -> None:
        super().__init__(message)
