"""The pairwise F of `dfr cluster` beside Chinese whispers and DBSCAN, or its cost on many faces.

    python benchmarks/cluster.py STORE [STORE ...]     # stores of labelled datasets, from one pipeline
    python benchmarks/cluster.py --faces 1000000 [--photos 10]

The peers need `pip install dlib-bin scikit-learn`. They get every pair's score, and the one threshold with
the best mean F over these very stores.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import coo_array

import dfr
from dfr.jobs.match.plan import Plan, read_signatures
from dfr.matching.blocks import spans
from dfr.matching.tiles import score_tile
from dfr.store.lock import writer_lock
from dfr.store.matches import ResultWriter
from dfr.store.output import claim_empty_folder
from dfr.store.reading import Store

LENGTH, NEIGHBOURS, SHARD = 128, 10, 4000


def pairwise(people: np.ndarray, groups: np.ndarray) -> tuple[float, float, float]:
    """F, precision and recall over pairs of images. A negative group is none, as for a failed image."""

    def pairs(*columns: np.ndarray) -> int:
        sizes = pd.DataFrame(dict(enumerate(columns))).value_counts()
        return int((sizes * (sizes - 1) // 2).sum())

    grouped = groups >= 0
    right, found, true = pairs(people[grouped], groups[grouped]), pairs(groups[grouped]), pairs(people)
    return 2 * right / (found + true), right / max(found, 1), right / true


def codes(names: pd.Series) -> np.ndarray:
    return pd.factorize(names.where(names != ""))[0]


def edges_above(store: Store, least: float) -> coo_array:
    faces, found = read_signatures(store, store.rows), []
    for span in spans(len(faces), 1024):
        scores = score_tile(store.scoring, faces[span], faces)
        first, second = np.nonzero(np.triu(scores >= least, span.start + 1))
        found.append((scores[first, second], first + span.start, second))
    score, *ends = map(np.concatenate, zip(*found, strict=True))
    return coo_array((score, ends), shape=(len(faces),) * 2)


def chinese_whispers(edges: coo_array, threshold: float) -> np.ndarray:
    import dlib

    kept = edges.data >= threshold
    pairs = np.column_stack([edges.row[kept], edges.col[kept]]).tolist()
    # As in dlib's own `chinese_whispers_clustering`, each face is also its own neighbour.
    loops = [(face, face) for face in range(edges.shape[0])]
    return np.array(dlib.chinese_whispers([*map(tuple, pairs), *loops]))


def dbscan(edges: coo_array, threshold: float, least: int) -> np.ndarray:
    from sklearn.cluster import DBSCAN

    near = ((edges + edges.T) >= threshold).astype(float).tocsr()
    return DBSCAN(eps=1.5, min_samples=least, metric="precomputed").fit_predict(near)


def compare(locations: list[str], thresholds: np.ndarray, scratch: Path) -> None:
    ours, peers = {}, []
    for number, location in enumerate(locations):
        store = Store.of(location)
        people = codes(pd.Series(store.read("subject")))
        ours[location] = pairwise(people, codes(dfr.cluster(store, out=scratch / f"{number}.csv")["subject"]))
        edges = edges_above(store, thresholds[0]) if len(thresholds) else None
        for threshold in thresholds:
            found = {("Chinese whispers", f"{threshold:.3f}"): chinese_whispers(edges, threshold)}
            found |= {("DBSCAN", f"{threshold:.3f}, {n}"): dbscan(edges, threshold, n) for n in (2, 3, 5)}
            peers += [(*key, location, pairwise(people, groups)[0]) for key, groups in found.items()]
    print(pd.DataFrame(ours, ["F", "precision", "recall"]).round(3).to_string())
    if not peers:
        return
    table = pd.DataFrame(peers, columns=["method", "setting", "store", "F"])
    table = table.pivot(index=["method", "setting"], columns="store", values="F")[locations]
    print(table.loc[table.mean(axis=1).groupby("method").idxmax()].round(3).to_string())
    print("With each store's own best setting:", table.groupby("method").max().round(3).to_string(), sep="\n")


def make_run(run: Path, faces: int, photos: int) -> None:
    """Random people, in random order. To save an hour, each face's neighbours are sought among 4,000 faces
    that include its person's."""
    rng = np.random.default_rng(0)
    people, rows = np.arange(faces) // photos, rng.permutation(faces)
    vectors = np.empty((faces, LENGTH), np.float16)
    score, index = np.empty((faces, NEIGHBOURS), np.float32), np.empty((faces, NEIGHBOURS), np.int32)
    for span in spans(faces, max(SHARD // photos, 1) * photos):
        own = people[span] - people[span.start]
        shard = rng.standard_normal((own[-1] + 1, LENGTH), np.float32)[own]
        shard += 0.7 * rng.standard_normal(shard.shape, np.float32)
        vectors[rows[span]] = shard = shard / np.linalg.norm(shard, axis=1, keepdims=True)
        np.fill_diagonal(scores := shard @ shard.T, -1)
        best = np.argpartition(-scores, NEIGHBOURS)[:, :NEIGHBOURS]
        best = np.take_along_axis(best, np.argsort(-np.take_along_axis(scores, best, 1)), 1)
        score[rows[span]], index[rows[span]] = np.take_along_axis(scores, best, 1), rows[span][best]
    table = pd.DataFrame({"path": [f"{row}.jpg" for row in range(faces)], "truth": people[np.argsort(rows)]})
    dfr.from_embeddings(vectors, table, out=run / "signatures.zarr")
    store, url = Store(run), str(run / "matches.zarr")
    plan = Plan.of(store, store, store.rows, store.rows)
    claim_empty_folder(url)
    with writer_lock(url) as lock:
        writer = ResultWriter.create(url, lock, store, store)
        writer.commit(job=f"{plan.digest} {NEIGHBOURS}")
        writer.declare(faces, faces, NEIGHBOURS, plan.block)
        writer.commit(publish=False)
        for name, values in (("score", score), ("index", index), ("probe", store.rows)):
            writer.write_all(name, values)
        writer.finish()


def measure(run: Path) -> str:
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "dfr", "cluster", run, "--out", run / "people.csv"], check=True)
    seconds, used = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    table = pd.read_csv(run / "people.csv", keep_default_na=False, dtype=str)
    groups = codes(table["subject"])
    quality = pairwise(codes(table["truth"]), groups)[0] if table["truth"].duplicated().any() else np.nan
    return (
        f"{seconds:.0f} s, {used.ru_utime + used.ru_stime:.0f} s of CPU, {used.ru_maxrss / 1e6:.2f} GB; "
        f"F {quality:.4f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("stores", nargs="*")
    parser.add_argument("--thresholds", type=float, nargs=3, default=(0.3, 0.7, 0.025), help="from, to, step")
    parser.add_argument("--alone", action="store_true", help="without the peers")
    parser.add_argument("--faces", type=int)
    parser.add_argument("--photos", type=int, default=10, help="of each random person")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if args.stores:
            compare(args.stores, np.arange(*args.thresholds)[: 0 if args.alone else None], Path(scratch))
        if args.faces:
            # A child's peak memory starts from its parent's, so this process stays small.
            with ProcessPoolExecutor(1) as maker, ProcessPoolExecutor(1) as timer:
                maker.submit(make_run, Path(scratch), args.faces, args.photos).result()
                print(timer.submit(measure, Path(scratch)).result())


if __name__ == "__main__":
    main()
