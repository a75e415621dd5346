"""Each pipeline's CPU time per image, from a file's bytes to its signature, beside YuNet + SFace.

    python benchmarks/every_pipeline.py ../shared/data/lfw MODELS

MODELS is a folder with the ONNX files of YuNet and SFace.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits
from yunet_sface import YunetSface

from dfr.faces.decode import Photo
from dfr.jobs.extract.task import TOGETHER
from dfr.matching.blocks import spans
from dfr.pipeline.extractor import Extractor
from dfr.pipeline.face import Annotation
from dfr.pipeline.loading import load_pipeline
from dfr.pipeline.reading import find_pipeline, pipeline_names, read_settings


def sample(photos: Path, count: int) -> list[bytes]:
    paths = sorted(photos.rglob("*.jpg"))
    return [paths[index].read_bytes() for index in np.random.default_rng(0).permutation(len(paths))[:count]]


def extract_all(extractor: Extractor, files: list[bytes]) -> None:
    for span in spans(len(files), TOGETHER):
        extractor.extract_batch([(Photo(file), Annotation()) for file in files[span]])


def milliseconds(extract: Callable[[list[bytes]], object], files: list[bytes]) -> float:
    extract(files[:5])  # warms up
    started = time.process_time()
    extract(files)
    return 1000 * (time.process_time() - started) / len(files)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("models", type=Path)
    parser.add_argument("--images", type=int, default=2000)
    args = parser.parse_args()
    files, yunet_sface = sample(args.photos, args.images), YunetSface(args.models)
    peer = milliseconds(lambda files: list(map(yunet_sface, files)), files)
    print(f"| Pipeline | ms | Ratio |\n|---|---|---|\n| YuNet + SFace | {peer:.1f} | 1 |")
    for name in pipeline_names():
        is_neural = "'onnx'" in str(read_settings(find_pipeline(name)))
        if is_neural and name != "sface":
            continue  # its time is that of the network that the user brings
        extractor = Extractor(
            load_pipeline(name, model=next(args.models.glob("*sface*.onnx")) if is_neural else None)
        )
        own = milliseconds(partial(extract_all, extractor), files)
        print(f"| `{name}` | {own:.1f} | {own / peer:.2f} |", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
