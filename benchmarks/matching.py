"""Time matching beside faiss and float32 BLAS, on synthetic signatures of a pipeline's real shape.

    python benchmarks/matching.py peers    top 10 of probes × gallery, and of all pairs within one store
    python benchmarks/matching.py scale    all pairs of one store: top 10 and per-pose histograms, in one pass
    python benchmarks/matching.py search   one photo against one store
    python benchmarks/matching.py error    quantised scores against float ones

Each figure is of a whole command, start-up and files included. The peers need `pip install -e .[bench]`.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import psutil
from matching_peers import PEERS
from scipy.special import ndtri

from dfr.datasets.synthetic import render_people
from dfr.faces.decode import Photo
from dfr.jobs.match.plan import read_signatures
from dfr.matching.blocks import BlockPair, spans, value_count
from dfr.matching.scoring import Patches
from dfr.matching.tiles import Signatures
from dfr.pipeline.extractor import Extractor
from dfr.pipeline.loading import load_pipeline
from dfr.status import ImageError
from dfr.store.arrays import write_store
from dfr.store.reading import Store

DFR = [sys.executable, "-c", "import sys; from dfr.cli.main import main; sys.exit(main())"]
# Unlike the command line, a script works on threads. Those outlast a pause, and are one process to measure.
ONE_PASS = [sys.executable, "-c", "import sys, dfr; dfr.match(sys.argv[1], out=sys.argv[2], histograms=True)"]
PEER = [sys.executable, str(Path(__file__).with_name("matching_peers.py"))]
PAUSE_SECONDS = 5  # a longer gap between two looks means that this process was stopped too
NORMAL_BYTES = np.rint(42 * ndtri((np.arange(256) + 0.5) / 256)).astype(np.int8)


class Cost(NamedTuple):
    wall: float  # without the time that the command was stopped
    cpu: float
    megabytes: float  # of the largest process


class RandomVectors:
    """Made as they are sliced, so that a million never lie in memory."""

    def __init__(self, shape: tuple[int, ...], seed: int) -> None:
        self.shape, self.seed = shape, seed

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> np.ndarray:
        shape = (rows.stop - rows.start, *self.shape[1:])
        return NORMAL_BYTES[
            np.random.default_rng([self.seed, rows.start]).integers(256, size=shape, dtype=np.uint8)
        ]


class Bench:
    def __init__(self, args: argparse.Namespace, folder: Path) -> None:
        self.args, self.folder = args, folder
        self.pipeline = load_pipeline(args.pipeline, model=args.model)
        self.photos = sorted(render_people(folder / "photos", people=4).parent.glob("*/*.jpg"))
        extractor, faces = Extractor(self.pipeline), []
        for photo in self.photos:
            with suppress(ImageError):
                faces.append(extractor.extract(Photo(photo.read_bytes())))
        self.rendered = Signatures.of_faces(faces)
        print(
            f"{self.pipeline.name}: {value_count(self.pipeline.scoring):,} values, {psutil.cpu_count()} cores"
        )

    def store(self, name: str, faces: int, seed: int = 0) -> Store:
        """Random vectors, ten to a subject, with the weights and yaws of rendered faces."""
        random = np.random.default_rng(seed)
        like, pitch = (
            random.integers(len(self.rendered), size=faces),
            random.normal(0, 8, faces).clip(-35, 35),
        )
        parts = {
            part.name: Patches(
                RandomVectors((faces, part.patches, part.length), seed),
                self.rendered.parts[part.name].weights[like],
            )
            for part in self.pipeline.scoring.parts
        }
        table = pd.DataFrame(
            {"subject": (np.arange(faces) // 10).astype(str), "yaw": self.rendered.yaw[like], "pitch": pitch}
        )
        method = {"scoring": self.pipeline.scoring, "fingerprint": self.pipeline.fingerprint}
        described = {"name": self.pipeline.name, "origin": self.pipeline.origin}
        return write_store(self.folder / name, table, parts, pipeline=described, **method)

    def as_floats(self, store: Store) -> str:
        """The peers get vectors of the same length, already float32, and need no weights or calibration."""
        shape = (store.size, value_count(store.scoring))
        file = np.lib.format.open_memmap(f"{store.url}.npy", "w+", np.float32, shape)
        for rows in spans(store.size, 8192):
            file[rows] = np.hstack(
                [vectors.reshape(len(vectors), -1) for vectors, _ in store.signatures(rows).values()]
            )
        file.flush()
        return f"{store.url}.npy"

    def match(self, *stores: Store, options: tuple[str, ...] = ()) -> Cost:
        shutil.rmtree(self.folder / "result", ignore_errors=True)
        return measure(
            *DFR, "match", *(store.url for store in stores), "--out", self.folder / "result", *options
        )

    def peers(self) -> None:
        args = self.args
        self.match(self.store("warm", 8192))  # numba compiles once per installation
        jobs = {
            f"{args.probes:,} × {args.gallery:,}": [args.probes, args.gallery],
            f"all pairs of {args.all_pairs:,}": [args.all_pairs],
        }
        for title, sizes in jobs.items():
            stores = [self.store(f"{len(sizes)}-{seed}", size, seed) for seed, size in enumerate(sizes)]
            files = [self.as_floats(store) for store in stores]
            costs: dict[str, list[Cost]] = {name: [] for name in ("dfr", *args.peers)}
            for _ in range(args.repeats):
                for name, own in costs.items():
                    own.append(self.match(*stores) if name == "dfr" else measure(*PEER, name, *files))
            best = {name: Cost(*np.min(own, axis=0)) for name, own in costs.items()}
            print(f"\nTop 10, {title}")
            for name, cost in best.items():
                report(name, cost)
            wall, cpu, _ = np.min([best[name] for name in args.peers], axis=0) / best["dfr"]
            print(f"  dfr is {wall:.2f}x as fast as the fastest peer ({cpu:.2f}x by CPU time)")

    def scale(self) -> None:
        store = self.store("store", self.args.faces)
        print(f"Top 10 and per-pose histograms of all pairs of {store.size:,}", flush=True)
        report("match", measure(*ONE_PASS, store.url, self.folder / "result"))
        report("evaluate", measure(*DFR, "evaluate", store.url, "--protocol", "all-pairs", "--json"))

    def search(self) -> None:
        store = self.store("store", self.args.faces)
        print(f"One photo against {store.size:,}")
        for _ in range(self.args.repeats):
            report("search", measure(*DFR, "search", store.url, self.photos[6]))

    def error(self) -> None:
        store = Store(self.args.store) if self.args.store else self.store("store", 3000)
        rows = np.arange(min(store.size, 3000))
        faces = read_signatures(store, rows)
        exact, rounded = (
            BlockPair(store.scoring, faces, faces, rows, rows, quantise=flag).dense()
            for flag in (False, True)
        )
        most, worst = np.nanquantile(np.abs(exact - rounded), [0.999, 1])
        print(f"99.9% of {exact.size:,} scores are within {most:.4f}, and all within {worst:.4f}")


def measure(*command: object) -> Cost:
    """Run a command, watching it and its workers."""
    environment = {
        name: value
        for name, value in os.environ.items()
        if name not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    }
    wall, cpu, memory, last = 0.0, {}, 0, time.perf_counter()
    process = psutil.Popen(list(map(str, command)), env=environment, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        time.sleep(0.05 if wall < 60 else 0.25)
        step, last = time.perf_counter() - last, time.perf_counter()
        with suppress(psutil.Error):
            wall += step * (step < PAUSE_SECONDS and process.status() != psutil.STATUS_STOPPED)
            for member in (process, *process.children(recursive=True)):
                cpu[member.pid] = sum(member.cpu_times()[:2])
                memory = max(memory, member.memory_info().rss)
    if process.returncode:
        raise SystemExit(f"{command} failed")
    return Cost(wall, sum(cpu.values()), memory / 1e6)


def report(name: str, cost: Cost) -> None:
    print(f"  {name:10} {cost.wall:8.1f} s {cost.cpu:8.1f} s of CPU {cost.megabytes:7.0f} MB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("job", choices=("peers", "scale", "search", "error"))
    parser.add_argument("--pipeline", default="default")
    parser.add_argument("--model")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--probes", type=int, default=20_000)
    parser.add_argument("--gallery", type=int, default=200_000)
    parser.add_argument("--all-pairs", type=int, default=100_000)
    parser.add_argument("--faces", type=int, default=1_000_000, help="for scale and search")
    parser.add_argument("--store", help="for error: real signatures in place of synthetic ones")
    parser.add_argument("--repeats", type=int, default=1, help="the best counts")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        getattr(Bench(args, Path(folder)), args.job)()


if __name__ == "__main__":
    main()
