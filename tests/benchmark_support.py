"""Files in the formats of the field's benchmarks, written from their descriptions."""

import struct

import cv2
import numpy as np

from dfr.features.embedding import five_point_map

_MAGIC = struct.pack("<I", 0xCED7230A)


def _record(labels, image=b""):
    """As MXNet writes it: split at each magic number that lies on a multiple of four."""
    listed = labels if isinstance(labels, list) else []
    payload = struct.pack(f"<IfQQ{len(listed)}f", len(listed), 0 if listed else labels, 0, 0, *listed) + image
    cuts = [at for at in range(0, len(payload), 4) if payload[at : at + 4] == _MAGIC]
    pieces = [payload[start + 4 : end] for start, end in zip([-4, *cuts], [*cuts, len(payload)], strict=True)]
    flags = [1, *[2] * (len(pieces) - 2), 3] if cuts else [0]
    return b"".join(
        _MAGIC + struct.pack("<I", flag << 29 | len(piece)) + piece + bytes(-len(piece) % 4)
        for flag, piece in zip(flags, pieces, strict=True)
    )


def write_recordio(path, images, people, kind="header"):
    """With a `header` and identities around the images, `plain`, or with `lists` of labels."""
    records = [
        _record([who, 0] if kind == "lists" else who, x) for x, who in zip(images, people, strict=True)
    ]
    if kind == "header":
        records = [_record([len(images) + 1, len(images) + 2]), *records, _record([1, len(images) + 1])]
    path.write_bytes(b"".join(records))
    offsets = np.cumsum([0, *map(len, records[:-1])])
    path.with_suffix(".idx").write_text("".join(f"{key}\t{at}\n" for key, at in enumerate(offsets)))
    return path


def ijb_folder(parent, images, points):
    """Six images: a gallery template of two and a probe of one, for each of two people."""
    folder = parent / "IJBC"
    for name in ("meta", "loose_crop"):
        (folder / name).mkdir(parents=True)
    for number, image in enumerate(images, 1):
        (folder / f"loose_crop/{number}.jpg").write_bytes(image)
    header = "TEMPLATE_ID,SUBJECT_ID,FILENAME"
    files = {
        "face_tid_mid.txt": [f"{n}.jpg {t} {n - 1}" for n, t in enumerate([10, 10, 30, 20, 20, 40], 1)],
        "name_5pts_score.txt": [
            f"{n}.jpg {' '.join(map(str, five))} 0.5" for n, five in enumerate(points, 1)
        ],
        "template_pair_label.txt": ["10 30 1", "20 30 0", "20 40 1", "10 40 0"],
        "1N_gallery_G1.csv": [header, "10,1,img/1.jpg", "10,1,img/2.jpg"],
        "1N_gallery_G2.csv": [header, "20,2,img/4.jpg", "20,2,img/5.jpg"],
        "1N_probe_mixed.csv": [header, "30,1,img/3.jpg", "40,2,img/6.jpg"],
    }
    for name, lines in files.items():
        (folder / "meta" / f"ijbc_{name}").write_text("\n".join(lines) + "\n")
    return folder


def aligned_crop(file, landmarks):
    """RGB pixels."""
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(cv2.imread(str(file)), five_point_map(landmarks), (112, 112), flags=flags)[
        ..., ::-1
    ]


def png(pixels):
    return cv2.imencode(".png", pixels[..., ::-1])[1].tobytes()
