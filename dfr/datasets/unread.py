"""Naming a file of a kind that dfr does not read as a table, and what to do with it instead."""

import re

from dfr.errors import DfrError

START_BYTES = 4096
_AS_CSV = "Save the table as 'CSV UTF-8'."
_UNPACK = "Unpack it, and name the folder."
_IMPORT = "Vectors go to `dfr import`, as a .npy file."
_SOURCES = "dfr reads photos, videos, folders, CSV and Parquet manifests, and .tar, .bin and .rec files."
_BY_SUFFIX = {
    "xlsx xlsm xls ods numbers": ("a workbook", _AS_CSV),
    "onnx pt pt2 pth ckpt safetensors params tflite": ("a model", "Give a network with --model."),
    "npy npz": ("a NumPy file", _IMPORT),
    "mat h5 hdf5": ("a MATLAB or HDF5 file", f"Write its photos to a folder. {_IMPORT}"),
    "mdb lmdb tfrecord tfrecords": (
        "an LMDB or TFRecord file",
        "Write its photos to a folder or tar shards.",
    ),
    "idx": ("RecordIO's index", "Name the .rec file beside it."),
    "ogv mxf vob h264 h265 hevc": ("a video of a rare kind", "Convert it to MP4, as ffmpeg does."),
    "m3u m3u8 mpd ffconcat": ("a playlist", "Name its videos, or their folder."),
}
_BY_START = {
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": ("a workbook or an archive", f"{_AS_CSV} Unpack an archive."),
    rb"\x1f\x8b|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a": ("a compressed archive", _UNPACK),
    rb"\x80[\x02-\x05]": ("a Python pickle", "If it is a verification pack, end its name with .bin."),
    rb"\x0a\x23\xd7\xce": ("RecordIO", "End its name with .rec."),
    rb"%PDF-": ("a PDF document", _SOURCES),
    rb"(?i)\s*<(?:!doctype html|html)": ("a web page", "If it should be a dataset, its download failed."),
    rb"version https://git-lfs": ("a pointer of Git LFS", "Fetch the file itself with `git lfs pull`."),
    # No encoding of text has these, and UTF-16 starts with its mark.
    rb"(?s)(?!\xff\xfe|\xfe\xff).*[\x01-\x08\x0e-\x19].*[\x01-\x08\x0e-\x19]": ("a binary file", _SOURCES),
}


def refuse_unread_kind(url: str, start: bytes) -> None:
    """Raises DfrError unless a file that starts with these bytes could be a table."""
    if start.startswith(b"PAR1"):
        return
    suffix = url.rpartition(".")[2].lower()
    kinds = [kind for suffixes, kind in _BY_SUFFIX.items() if suffix in suffixes.split()]
    kinds += [kind for pattern, kind in _BY_START.items() if re.match(pattern, start[:START_BYTES])]
    for kind, remedy in kinds[:1]:
        raise DfrError(f"{url} is {kind}, which dfr does not read here. {remedy}")
