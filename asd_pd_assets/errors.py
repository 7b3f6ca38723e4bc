"""Exceptions that the CLI prints as one message, without a traceback."""


class InputError(ValueError):
    """Invalid input that the user can correct. The message gives the file, the location and the cause."""


class UnavailableError(InputError):
    """A model's weights or library is unavailable on this machine. No fallback is substituted."""


class RunError(RuntimeError):
    """A failure that stops the run and is not caused by a model: a lost cluster or a damaged lake."""


class SkippedError(InputError):
    """A model does not apply to a partition's data. It is `skipped` there until an input changes."""
