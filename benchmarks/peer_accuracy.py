"""The accuracy of OpenCV's YuNet + SFace on the same files and protocols as dfr's pipelines.

python benchmarks/peer_accuracy.py ../shared/data MODELS
"""

import argparse
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import pandas as pd
from dfr_pipelines.own_tables import evaluate_london, figures
from yunet_sface import YunetSface

import dfr
from dfr.datasets.pair_lists import read_cfp_pairs, read_lfw_pairs
from dfr.training.corpus import public_photos

_SIDE, _LENGTH = 250, 128


def prepared(file: Path, is_tight: bool) -> np.ndarray:
    """YuNet finds CFP's tight crops best at LFW's scale, with a margin."""
    pixels = cv2.imread(str(file))
    if not is_tight:
        return pixels
    scale = 0.6 * _SIDE / max(pixels.shape)
    pixels = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return cv2.copyMakeBorder(pixels, *[_SIDE // 5] * 4, cv2.BORDER_CONSTANT)


def measure(data: Path, models: Path, folder: Path) -> None:
    peer_of = cache(lambda _thread: YunetSface(models))

    def embed(file: Path, is_tight: bool) -> np.ndarray:
        vector = peer_of(threading.get_ident()).embed(prepared(file, is_tight))
        return np.full(_LENGTH, np.nan, np.float32) if vector is None else vector.ravel()

    def imported(name: str, manifest: pd.DataFrame) -> Path:
        with ThreadPoolExecutor(os.cpu_count()) as threads:
            vectors = list(threads.map(partial(embed, is_tight=name == "cfp"), manifest.file))
        dfr.from_embeddings(np.array(vectors), manifest.drop(columns="file"), out=folder / f"{name}.zarr")
        return folder / f"{name}.zarr"

    photos = public_photos(data).rename(columns={"name": "path", "person": "subject"})
    photos = photos[(photos.fold > 0) & ~(photos.tilt.abs() > 30)]
    stores = {
        name: imported(
            name, rows.filter(["file", "path", "subject", "series", "pan", "tilt", "yaw"]).dropna(axis=1)
        )
        for name, rows in photos.assign(yaw=photos.pan).groupby("dataset")
    }
    lists = {f"cfp-{kind}": read_cfp_pairs(data / "cfp" / "Protocol", kind) for kind in ("ff", "fp")}
    for protocol, pairs in ({"lfw": read_lfw_pairs(data / "lfw" / "pairs.txt")} | lists).items():
        pairs.to_csv(file := folder / f"{protocol}.csv", index=False)
        print(protocol, figures(dfr.evaluate(stores[protocol[:3]], file)))
    print("pointing04", figures(dfr.evaluate(stores["pointing04"], "pointing04")))
    london = pd.read_csv(data / "london" / "manifest.csv", dtype=str)
    london = imported("london", london.assign(file=[data / "london" / path for path in london.path]))
    print("london", figures(evaluate_london(london)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("models", type=Path)
    args = parser.parse_args()
    with TemporaryDirectory() as folder:
        measure(args.data, args.models, Path(folder))


if __name__ == "__main__":
    main()
