"""The accuracy of OpenCV's YuNet + SFace on the same files and protocols as dfr's pipelines.

python benchmarks/peer_accuracy.py ../shared/data MODELS
"""

import argparse
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from dfr_pipelines.own_tables import PROTOCOLS, describe_pairs, describe_rank1
from dfr_pipelines.public_faces import PublicFaces
from yunet_sface import YunetSface

from dfr.matching.scoring import Part, Patches, Scoring
from dfr.matching.tiles import Signatures

_SIDE = 250


def prepared(file: Path, is_tight: bool) -> np.ndarray:
    """YuNet finds CFP's tight crops best at LFW's scale, with a margin."""
    pixels = cv2.imread(str(file))
    if not is_tight:
        return pixels
    scale = 0.6 * _SIDE / max(pixels.shape)
    pixels = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return cv2.copyMakeBorder(pixels, *[_SIDE // 5] * 4, cv2.BORDER_CONSTANT)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("models", type=Path)
    args = parser.parse_args()
    public, peer_of = PublicFaces(args.data, Path()), cache(lambda _thread: YunetSface(args.models))

    def embed(file: Path, is_tight: bool) -> np.ndarray | None:
        return peer_of(threading.get_ident()).embed(prepared(file, is_tight))

    photos, pairs = public.photos, {protocol: public.pairs(protocol) for protocol in PROTOCOLS}
    needed = photos.index.isin(
        np.concatenate([each[["reference", "probe"]].to_numpy().ravel() for each in pairs.values()])
    )
    wanted = photos[needed | (photos.series == 2) | ((photos.pan == 0) & (photos.tilt == 0))]
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        vectors = dict(
            zip(wanted.index, threads.map(embed, wanted.file, wanted.dataset == "cfp"), strict=True)
        )
    rows = np.array([row for row, vector in vectors.items() if vector is not None])
    patches = Patches(np.array([vectors[row] for row in rows]), np.ones((len(rows), 1), np.float32))
    faces, scoring = (
        Signatures({"face": patches}, np.zeros(len(rows))),
        Scoring(parts=(Part(name="face", patches=1, length=128),)),
    )
    for protocol, listed in pairs.items():
        print(protocol, describe_pairs(listed, public.pair_scores(listed, scoring, faces, rows)))
    print("pointing04", describe_rank1(public.pointing_hits(scoring, faces, rows)))


if __name__ == "__main__":
    main()
