"""What became of an image. The numbers are stored, so they never change."""

from enum import IntEnum


class Status(IntEnum):
    PENDING = 0
    OK = 1
    NO_FACE = 2
    ALIGNMENT_FAILED = 3
    UNREADABLE = 4
    EMPTY_FILE = 5
    NOT_AN_IMAGE = 6
    DAMAGED_IMAGE = 7
    TOO_LARGE = 8
    MISSING = 9
    CRASHED = 10
    ERASED = 11
    INVALID_LANDMARKS = 12


class ImageError(Exception):
    """One image gives no signature. It gets this status, and the job goes on."""

    def __init__(self, status: Status, detail: str = "") -> None:
        super().__init__(status, detail)
        self.status = status
        self.detail = detail

    def __str__(self) -> str:
        cause = self.status.name.lower().replace("_", " ")
        return f"{cause}: {self.detail}" if self.detail else cause
