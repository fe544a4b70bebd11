"""The mistakes that a user can make. Each message names the cause and, where it can, the remedy."""


class ChapError(Exception):
    """The root of the tree. The command line prints its message and exits with 2."""


class SpecError(ChapError):
    """A spec or recipe has an unknown field, a bad value, or parts that do not fit together."""


class DataError(ChapError):
    """A file, graph or sentence cannot be read or used."""


class ModelError(ChapError):
    """A saved model, a backbone or a device cannot be used."""


class TrainingError(ChapError):
    """A training run cannot start or go on."""


class Interrupted(KeyboardInterrupt):
    """A run has saved and stopped, as a signal asked. Like Ctrl-C, it passes through `except Exception`."""

    def __init__(self, message: str, signal: int) -> None:
        super().__init__(message)
        self.signal = signal
