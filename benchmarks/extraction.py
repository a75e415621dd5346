"""Whole `dfr extract` commands beside OpenCV's YuNet + SFace, alternating, on the same files and cores.

    python benchmarks/extraction.py ../shared/data/lfw MODELS [--pipelines default sface] [--enlarge 200]

MODELS is a folder with the ONNX files of YuNet and SFace.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from functools import cache, partial
from multiprocessing import Pool
from pathlib import Path

import cv2
import numpy as np
import psutil

_PEER_SIDE = 500  # a large photo is shrunk to this before detection


@cache
def _peer(models: Path):
    from yunet_sface import YunetSface

    return YunetSface(models)


def _embed(models: Path, decoding: int, file: Path):
    pixels = cv2.imread(str(file), decoding)
    if (shrink := _PEER_SIDE / max(pixels.shape)) < 1:
        pixels = cv2.resize(pixels, None, fx=shrink, fy=shrink)
    return _peer(models).embed(pixels)


def run_peer(photos: Path, models: Path, decoding: int, out: Path) -> None:
    with Pool(len(psutil.Process().cpu_affinity())) as pool:
        vectors = pool.map(partial(_embed, models, decoding), sorted(photos.rglob("*.jpg")), 16)
    np.save(out, [vector for vector in vectors if vector is not None])


def timed(command: list) -> tuple[float, float]:
    """Wall seconds, and the peak resident megabytes of its largest process."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
    with tempfile.TemporaryDirectory() as folder:
        started, peak = time.perf_counter(), 0
        process = psutil.Popen(
            [*map(str, command), "--out", f"{folder}/out"],
            env=environment,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, *(each.memory_info().rss for each in (process, *process.children(True))))
                process.wait(0.5)
        if process.wait():
            raise SystemExit(f"Failed: {command}")
        return time.perf_counter() - started, peak / 1e6


def enlarge(photos: Path, count: int, folder: Path) -> Path:
    """12-megapixel JPEGs with a camera's grain, each an enlarged photo."""
    grain = np.random.default_rng(0).normal(0, 3, (3000, 4000, 1)).astype(np.int16)
    for index, file in enumerate(sorted(photos.rglob("*.jpg"))[:count]):
        large = cv2.copyMakeBorder(
            cv2.resize(cv2.imread(str(file)), (3000, 3000)), 0, 0, 500, 500, cv2.BORDER_REPLICATE
        )
        cv2.imwrite(
            str(folder / f"{index}.jpg"),
            (large + grain).clip(0, 255).astype(np.uint8),
            [cv2.IMWRITE_JPEG_QUALITY, 90],
        )
    return folder


def compare(photos: Path, args: argparse.Namespace) -> None:
    commands = {"YuNet + SFace": [sys.executable, __file__, photos, args.models]}
    if args.enlarge:
        commands["YuNet + SFace, reduced decoding"] = [*commands["YuNet + SFace"], "--reduced"]
    for name in args.pipelines:
        model = ["--model", next(args.models.glob("*sface*.onnx"))] if name == "sface" else []
        commands[name] = [sys.executable, "-m", "dfr", "extract", photos, "--pipeline", name, *model]
    rounds = [{name: timed(command) for name, command in commands.items()} for _ in range(args.rounds)]
    seconds = {name: statistics.median(each[name][0] for each in rounds) for name in commands}
    print(len(list(photos.rglob("*.jpg"))), "photos")
    print("| | Seconds | Speed | Largest process, MB |\n|---|---|---|---|")
    for name in commands:
        peak = max(each[name][1] for each in rounds)
        print(
            f"| {name} | {seconds[name]:.1f} | {seconds['YuNet + SFace'] / seconds[name]:.2f}x | {peak:.0f} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("models", type=Path)
    parser.add_argument("--pipelines", nargs="+", default=["default", "sface"])
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--enlarge", type=int, metavar="N", help="time N photos enlarged to 12 megapixels")
    parser.add_argument("--out", type=Path, help="run only the peer, and save its vectors here")
    parser.add_argument("--reduced", action="store_true", help="the peer decodes at an eighth of the size")
    args = parser.parse_args()
    if args.out:
        run_peer(
            args.photos,
            args.models,
            cv2.IMREAD_REDUCED_COLOR_8 if args.reduced else cv2.IMREAD_COLOR,
            args.out,
        )
        return
    with tempfile.TemporaryDirectory() as folder:
        compare(enlarge(args.photos, args.enlarge, Path(folder)) if args.enlarge else args.photos, args)


if __name__ == "__main__":
    main()
