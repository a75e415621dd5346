"""A video file to upright RGB frames, by the FFmpeg in OpenCV."""

import io
import os
import re
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import cv2
import numpy as np

from dfr.faces.decode import MAX_PIXELS
from dfr.status import ImageError, Status

# FFmpeg chooses a demuxer by content, and those for playlists open the files and URLs that they name. So it
# gets a stream instead of a name, only these demuxers, and no protocol.
_STARTS = {
    "mov": rb"....(ftyp|moov|mdat|wide|free|skip)",
    "matroska": rb"\x1a\x45\xdf\xa3",
    "avi": rb"RIFF....AVI ",
    "mpegts": rb"G.{187}G|.{4}G.{191}G",
    "mpeg": rb"\0\0\x01\xba",
    "asf": rb"\x30\x26\xb2\x75",
    "flv": rb"FLV\x01",
}
START_BYTES = 200
_OPENING = threading.Lock()
_RETRIES = 50  # packets that may fail in a row before the clip counts as ended
_SEEK_MS = 2000  # a nearer frame is reached sooner by decoding up to it


def video_format(start: bytes) -> str | None:
    return next((name for name, pattern in _STARTS.items() if re.match(pattern, start, re.DOTALL)), None)


class Video:
    """Times are whole milliseconds from the clip's start. Raises ImageError for a bad file."""

    def __init__(self, file: IO[bytes]) -> None:
        self._stream = _Stream(file)
        start = file.read(START_BYTES)
        if not start:
            raise ImageError(Status.EMPTY_FILE)
        if (kind := video_format(start)) is None:
            raise ImageError(Status.NOT_AN_IMAGE, "not a video in MP4, MOV, MKV, WebM, AVI, MPEG, WMV or FLV")
        self._format = kind
        self._damage = "the clip is cut short" if _declared_length(file, kind) > file.seek(0, 2) else ""
        self._rewind()
        if self._get(cv2.CAP_PROP_FRAME_WIDTH) * self._get(cv2.CAP_PROP_FRAME_HEIGHT) > MAX_PIXELS:
            raise ImageError(Status.TOO_LARGE, f"more than {MAX_PIXELS // 10**6} megapixels")

    @property
    def seconds(self) -> float:
        """As the file claims, which may be far off."""
        return max(self._get(cv2.CAP_PROP_FRAME_COUNT), 0) / max(self._get(cv2.CAP_PROP_FPS), 1e-3)

    def times(self) -> Iterator[int]:
        """Go from frame to frame. `pixels` gives the one whose time came last.

        Frames after a broken one may be smeared, so damage ends the clip with an ImageError.
        """
        self._seek(0)
        while self._advance() and not self._has_failed:
            yield self._time
        if self._has_failed:
            raise ImageError(Status.DAMAGED_IMAGE, f"frames before {self._time / 1000:.1f} s are broken")
        if self._damage or self._time < 0:
            problem = self._damage or "no frame can be decoded; convert the clip to H.264"
            raise ImageError(Status.DAMAGED_IMAGE, problem)

    def fault(self) -> ImageError | None:
        """What keeps the clip from being decoded to its end."""
        try:
            deque(self.times(), maxlen=0)
        except ImageError as error:
            return error
        return None

    def at(self, time: int) -> np.ndarray:
        """The frame with this very time. Frames are quickest to get in rising order."""
        # OpenCV seeks as if the frame rate were constant, which a phone's is not, and so may overshoot.
        for margin in (0, _SEEK_MS, 8 * _SEEK_MS, time):
            if margin or not 0 <= time - self._time <= _SEEK_MS:
                self._seek(time - max(margin, _SEEK_MS // 4))
            while self._time < time and self._advance():
                pass
            if self._time == time:
                return self.pixels()
        raise ImageError(Status.MISSING, f"the clip has no frame at {time / 1000:.3f} s")

    def pixels(self) -> np.ndarray:
        is_decoded, frame = self._capture.retrieve()
        if not is_decoded:
            raise ImageError(Status.DAMAGED_IMAGE, "a frame cannot be decoded")
        wide, high = self._get(cv2.CAP_PROP_SAR_NUM), self._get(cv2.CAP_PROP_SAR_DEN)
        if wide != high and high > 0 and 1 / 4 <= wide / high <= 4:  # a camcorder's pixels are not square
            is_turned = self._get(cv2.CAP_PROP_ORIENTATION_META) % 180 == 90
            across, down = (1, wide / high) if is_turned else (wide / high, 1)
            frame = cv2.resize(frame, None, fx=across, fy=down, interpolation=cv2.INTER_CUBIC)
        return cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)

    def _get(self, name: int) -> float:
        return self._capture.get(name)

    def _rewind(self) -> None:
        self._stream.seek(0)
        with _only_demuxer(self._format):
            self._capture = cv2.VideoCapture(self._stream, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])  # type: ignore[call-overload]
        self._stream.check()
        if not self._capture.isOpened():
            problem = self._damage or "the clip's header is broken, or its codec is unknown"
            raise ImageError(Status.DAMAGED_IMAGE, problem)
        self._capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        self._time, self._has_failed = -1, False

    def _seek(self, time: int) -> None:
        # Without an index, a seek may land between key frames, which decode to something else.
        if time > 0 and self._format not in ("mpeg", "mpegts"):
            self._capture.set(cv2.CAP_PROP_POS_MSEC, time)
            self._time = 0
        elif self._time >= 0 and time <= self._time:
            self._rewind()

    def _advance(self) -> bool:
        """To the next frame with a later time, so that a time names one frame."""
        failures = 0
        while failures < _RETRIES:
            is_grabbed = self._capture.grab()
            self._stream.check()
            if not is_grabbed:
                failures += 1
            elif (time := round(self._get(cv2.CAP_PROP_POS_MSEC))) > self._time:
                self._time, self._has_failed = time, failures > 0
                return True
        self._time += self._time >= 0  # the last frame's pixels are gone
        return False


class _Stream(io.BufferedIOBase):
    """Keeps a file's errors from crossing FFmpeg, where they would end the process or pass for damage."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._error: BaseException | None = None

    def read(self, size: int | None = -1) -> bytes:
        try:
            return self._file.read(-1 if size is None else size)
        except BaseException as error:
            self._error = error
            return b""

    def seek(self, offset: int, whence: int = 0) -> int:
        try:
            return self._file.seek(offset, whence)
        except OSError, ValueError:  # a broken index may point anywhere
            return -1

    def check(self) -> None:
        if self._error:
            raise self._error


@contextmanager
def _only_demuxer(name: str) -> Iterator[None]:
    """OpenCV takes FFmpeg's options only from the environment, which the program's own videos share."""
    options = {
        "OPENCV_FFMPEG_CAPTURE_OPTIONS": f"format_whitelist;{name}|protocol_whitelist;none",
        "OPENCV_FFMPEG_LOGLEVEL": "-8",
    }
    with _OPENING:
        before = {key: os.environ[key] for key in options if key in os.environ}
        level = cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
        os.environ.update(options)
        try:
            yield
        finally:
            for key in options:
                del os.environ[key]
            os.environ.update(before)
            cv2.utils.logging.setLogLevel(level)


def _declared_length(file: IO[bytes], kind: str) -> int:
    """How long the container says that the file is; 0 if it does not. FFmpeg ends a cut clip in silence."""

    def read(offset: int, count: int) -> bytes:
        file.seek(offset)
        return file.read(count)

    if kind == "avi":
        length = int.from_bytes(read(4, 4), "little")
        return 0 if length == 0xFFFFFFFF else length + 8
    if kind == "matroska" and (at := read(0, START_BYTES).find(b"\x18\x53\x80\x67")) > 0:
        field = read(at + 4, 8).ljust(8, b"\xff")
        width = 9 - field[0].bit_length()
        length = int.from_bytes(field[:width]) & (unknown := (1 << 7 * width) - 1)
        return 0 if length == unknown else at + 4 + width + length
    end = 0
    while kind == "mov" and re.fullmatch(rb"[a-z]{4}", (box := read(end, 16))[4:8]):
        length = int.from_bytes(box[8:] if box[:4] == b"\0\0\0\1" else box[:4])
        if length < 8:
            break
        end += length
    return end
