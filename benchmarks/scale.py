"""What extraction costs on many files: the first run, a rerun, tar shards, and a huge manifest's start.

The files are hard links to a few rendered photos. POSIX only.
"""

import argparse
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from dfr.datasets.synthetic import render_people

PER_FOLDER = 20
SHARDS = 8


def command(source: Path, store: Path) -> list:
    return [sys.executable, "-m", "dfr", "extract", source, "--out", store]


def timed(name: str, source: Path, store: Path, images: int) -> float:
    started = time.monotonic()
    job = subprocess.Popen(command(source, store), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(job.pid, 0)
    seconds = time.monotonic() - started
    assert status == 0
    print(
        f"{name}: {seconds:.1f} s, {1000 * seconds / images:.2f} ms per image; the driver used "
        f"{usage.ru_utime + usage.ru_stime:.1f} s of CPU and {usage.ru_maxrss >> 10} MiB",
        flush=True,
    )
    return seconds


def link_files(photos: list[Path], folder: Path, count: int) -> list[Path]:
    files = [folder / f"{number // PER_FOLDER:06}" / f"{number}.jpg" for number in range(count)]
    for number, file in enumerate(files):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.hardlink_to(photos[number % len(photos)])
    return files


def pack(files: list[Path], folder: Path) -> None:
    folder.mkdir()
    for number in range(SHARDS):
        with tarfile.open(folder / f"{number}.tar", "w", dereference=True) as shard:
            for file in files[number::SHARDS]:
                shard.add(file, f"{file.parent.name}/{file.name}")


def seconds_to_start(folder: Path, rows: int) -> float:
    """Until the first results are written. The listed files need not exist for that."""
    manifest, store = folder / "huge.csv", folder / "huge.zarr"
    with manifest.open("w") as file:
        file.write("path,subject,yaw\n")
        file.writelines(f"{n // PER_FOLDER:06}/{n}.jpg,{n // PER_FOLDER:06},{n % 90}\n" for n in range(rows))
    started = time.monotonic()
    with subprocess.Popen(command(manifest, store)) as job:
        while not (store / "detail").exists():
            assert job.poll() is None
            time.sleep(0.1)
        job.kill()
    return time.monotonic() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=100_000)
    parser.add_argument("--shards", action="store_true", help="also extract them from tar shards")
    parser.add_argument("--manifest-rows", type=int, help="only time the start on such a manifest")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if args.manifest_rows:
            print(f"first results after {seconds_to_start(folder, args.manifest_rows):.1f} s")
            return
        render_people(folder / "rendered", people=8, yaws=(-30, -15, 0, 15, 30))
        files = link_files(sorted(folder.glob("rendered/*/*.jpg")), folder / "loose", args.files)
        first = timed("first run", folder / "loose", folder / "loose.zarr", args.files)
        again = timed("rerun", folder / "loose", folder / "loose.zarr", args.files)
        print(f"The rerun took {again / first:.1%} of the first run.")
        if args.shards:
            pack(files, folder / "shards")
            packed = timed("tar shards", folder / "shards", folder / "shards.zarr", args.files)
            print(f"Shards ran at {first / packed:.0%} of the speed of loose files.")


if __name__ == "__main__":
    main()
