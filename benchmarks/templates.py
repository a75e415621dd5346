"""Evaluate imported vectors of IJB-C's size, beside plain NumPy pooling and pair scoring.

    python benchmarks/templates.py FOLDER [--scale 1.0] [--random-pairs]

The vectors are random. As in IJB-C, each pair joins one of 3,531 gallery templates to a probe template;
`--random-pairs` joins any two. FOLDER is made on the first call (2 GB) and reused. Each side runs in a
process of its own, and its time includes reading its files.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow
from pyarrow import csv

IMAGES, TEMPLATES, PEOPLE, PAIRS = 469_375, 23_124, 3_531, 15_658_489
FARS = [1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1]


def build(folder: Path, scale: float, random_pairs: bool) -> None:
    import dfr

    images, templates, people, pairs = (int(scale * n) for n in (IMAGES, TEMPLATES, PEOPLE, PAIRS))
    rng = np.random.default_rng(0)
    person = np.r_[np.arange(people), rng.integers(people, size=templates - people)]
    template = np.sort(np.r_[np.arange(templates), rng.integers(templates, size=images - templates)])
    centres = rng.standard_normal((people, 512), np.float32)[person]
    centres += rng.uniform(1, 2.6, (templates, 1)) * rng.standard_normal((templates, 512), np.float32)
    folder.mkdir(parents=True)
    vectors = np.lib.format.open_memmap(folder / "vectors.npy", "w+", np.float32, (images, 512))
    for rows in np.array_split(np.arange(images), 50):
        vectors[rows] = centres[template[rows]] + 2 * rng.standard_normal((len(rows), 512), np.float32)
    table = pd.DataFrame({"path": [f"{row}.jpg" for row in range(images)], "subject": person[template]})
    media, weight = 4 * template + rng.integers(4, size=images), rng.uniform(0.3, 1, images).round(3)
    table.assign(template=template, media=media, detector_score=weight).to_csv(
        folder / "images.csv", index=False
    )
    probes = np.arange(people, templates)
    first = np.r_[
        person[probes], rng.integers(templates if random_pairs else people, size=pairs - len(probes))
    ]
    second = np.r_[probes, rng.choice(probes, pairs - len(probes))]
    listed = pd.DataFrame({"first": first, "second": second, "same": 1 * (person[first] == person[second])})
    lines = pyarrow.Table.from_pandas(listed[first != second], preserve_index=False)
    csv.write_csv(lines, folder / "pairs.txt", csv.WriteOptions(include_header=False, delimiter=" "))
    dfr.from_embeddings(folder / "vectors.npy", folder / "images.csv", out=folder / "store.zarr")


def plain_numpy(folder: Path) -> list[float]:
    """The usual recipe: a loop over templates and their media, pairs in batches, and scikit-learn's ROC."""
    from sklearn.metrics import roc_curve

    table, vectors = pd.read_csv(folder / "images.csv"), np.load(folder / "vectors.npy")
    first, second, same = pd.read_csv(folder / "pairs.txt", sep=" ", header=None).to_numpy().T
    template, media = table["template"].to_numpy(), table["media"].to_numpy()
    vectors *= table["detector_score"].to_numpy(np.float32)[:, None]
    pooled = np.zeros((template.max() + 1, vectors.shape[1]), np.float32)
    for number in np.unique(template):
        rows = np.flatnonzero(template == number)
        pooled[number] = sum(
            vectors[rows[media[rows] == each]].mean(axis=0) for each in np.unique(media[rows])
        )
    pooled /= np.linalg.norm(pooled, axis=1, keepdims=True)
    batches = (slice(start, start + 100_000) for start in range(0, len(first), 100_000))
    scores = np.concatenate([(pooled[first[batch]] * pooled[second[batch]]).sum(axis=1) for batch in batches])
    far, tar, _ = (values[::-1] for values in roc_curve(same, scores))
    return [float(tar[np.abs(far - target).argmin()]) for target in FARS]


def measured(*arguments: object) -> tuple[object, float, float]:
    """What a Python process prints as JSON, its CPU seconds, and its peak memory in GB."""
    with subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.PIPE) as process:
        printed = process.stdout.read()
        usage = os.wait4(process.pid, 0)[2]
    return json.loads(printed), usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--random-pairs", action="store_true")
    parser.add_argument("--step", choices=["build", "numpy"], help=argparse.SUPPRESS)
    args = parser.parse_args()
    folder = args.folder
    if args.step:
        done = plain_numpy(folder) if args.step == "numpy" else build(folder, args.scale, args.random_pairs)
        print(json.dumps(done))
        return
    if not folder.exists():
        measured(*sys.argv, "--step", "build")
    report, *ours = measured(
        "-m", "dfr", "evaluate", folder / "store.zarr", "--protocol", folder / "pairs.txt", "--json"
    )
    tars, *theirs = measured(*sys.argv, "--step", "numpy")
    rows = {"dfr": [*ours, *(point["tar"] for point in report["accept_rates"])], "NumPy": [*theirs, *tars]}
    for name, (seconds, memory, *rates) in rows.items():
        print(f"{name}: {seconds:.1f} s of CPU, {memory:.2f} GB, TAR", *(f"{rate:.3%}" for rate in rates))
    print(f"dfr is {theirs[0] / ours[0]:.1f} times as fast")


if __name__ == "__main__":
    main()
