"""Errors that callers may want to tell from the rest."""


class UnavailableError(RuntimeError):
    """The hardware or the extra that was asked for is not on this machine."""
