"""Each pipeline's CPU time per image, from a file's bytes to its signature, beside YuNet + SFace.

    python benchmarks/every_pipeline.py ../shared/data/lfw MODELS

MODELS is a folder with the ONNX files of YuNet and SFace.
"""

import argparse
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits
from yunet_sface import YunetSface

from dfr.faces.decode import Photo
from dfr.pipeline.extractor import Extractor
from dfr.pipeline.loading import load_pipeline
from dfr.pipeline.reading import find_pipeline, pipeline_names, read_settings
from dfr.status import ImageError


def milliseconds(extract: Callable[[bytes], object], files: list[bytes]) -> float:
    for batch in (files[:5], files):  # the first only warms up
        started = time.process_time()
        for file in batch:
            with suppress(ImageError):
                extract(file)
    return 1000 * (time.process_time() - started) / len(files)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("models", type=Path)
    parser.add_argument("--images", type=int, default=100)
    args = parser.parse_args()
    paths = sorted(args.photos.rglob("*.jpg"))
    files = [
        paths[index].read_bytes() for index in np.random.default_rng(0).permutation(len(paths))[: args.images]
    ]
    peer = milliseconds(YunetSface(args.models), files)
    print(f"| Pipeline | ms | Ratio |\n|---|---|---|\n| YuNet + SFace | {peer:.1f} | 1 |")
    for name in pipeline_names():
        is_neural = "'onnx'" in str(read_settings(find_pipeline(name)))
        if is_neural and name != "sface":
            continue  # its time is that of the network that the user brings
        extractor = Extractor(
            load_pipeline(name, model=next(args.models.glob("*sface*.onnx")) if is_neural else None)
        )
        own = milliseconds(lambda file, extractor=extractor: extractor.extract(Photo(file)), files)
        print(f"| `{name}` | {own:.1f} | {own / peer:.2f} |", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
