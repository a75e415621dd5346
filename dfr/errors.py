"""The errors that dfr reports to its users."""


class DfrError(Exception):
    """A job cannot be done. The message names the cause and the remedy. Exit status 1."""


class UsageError(DfrError, ValueError):
    """An option or argument is wrong. Exit status 2."""


class DamagedStoreError(DfrError):
    """A chunk is missing, or fails its checksum."""
