"""The errors that jawseg raises on purpose."""


class JawsegError(Exception):
    """Input that cannot be handled rightly. The message names the cause and is fit to show to a user."""


class NoJawError(JawsegError):
    """The scan was read, but shows no jaw."""
