"""Clips of rendered people, written by OpenCV."""

import struct

import cv2

CODECS = {".mp4": "mp4v", ".mov": "mp4v", ".mkv": "mp4v", ".avi": "MJPG"}


def write_clip(file, frames, rate=10):
    """`frames` are BGR."""
    file.parent.mkdir(parents=True, exist_ok=True)
    codec = cv2.VideoWriter.fourcc(*CODECS[file.suffix.lower()])
    writer = cv2.VideoWriter(str(file), cv2.CAP_FFMPEG, codec, rate, frames[0].shape[1::-1])
    for frame in frames:
        writer.write(frame)
    writer.release()
    return file


def frames_of(folder, person):
    """One of the `rendered` people at five yaws."""
    return [cv2.imread(str(file)) for file in sorted((folder / f"synthetic-{person:03}").iterdir())]


def mark_as_turned(file):
    """As a phone held upright does: players are to turn the picture a quarter clockwise."""
    data = file.read_bytes()
    upright, turned = (
        struct.pack(">9i", a << 16, b << 16, 0, c << 16, d << 16, 0, 0, 0, 1 << 30)
        for a, b, c, d in ((1, 0, 0, 1), (0, 1, -1, 0))
    )
    track = data.index(b"tkhd")
    file.write_bytes(data[:track] + data[track:].replace(upright, turned, 1))
