"""The peers of matching.py, on every core: `python matching_peers.py faiss|blas|product PROBES [GALLERY]`."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np

BLOCK = 2048
CORES = os.cpu_count() or 1


def with_faiss(probes: np.ndarray, gallery: np.ndarray, k: int) -> np.ndarray:
    """A share of the probes per core, which is quicker than faiss's own threads."""
    import faiss

    def best_of(block: np.ndarray) -> np.ndarray:
        faiss.omp_set_num_threads(1)
        return index.search(block, k)[1]

    index = faiss.IndexFlatIP(gallery.shape[1])
    index.add(gallery)
    with ThreadPoolExecutor(CORES) as threads:
        return np.concatenate(list(threads.map(best_of, np.array_split(probes, CORES))))


def with_blas(probes: np.ndarray, gallery: np.ndarray, k: int) -> np.ndarray:
    """A block of probes per core. Only scores above a probe's k-th best so far are sorted."""
    from threadpoolctl import threadpool_limits

    def best_of(block: np.ndarray) -> np.ndarray:
        best, index = np.full((len(block), k), -np.inf, np.float32), np.full((len(block), k), -1)
        for start in range(0, len(gallery), BLOCK):
            scores = block @ gallery[start : start + BLOCK].T
            floor = best[:, -1] if start else np.partition(scores, -k, axis=1)[:, -k]
            rows, columns = np.divmod(np.flatnonzero(scores >= floor[:, None]), scores.shape[1])
            owner = np.r_[np.repeat(np.arange(len(block)), k), rows]
            values, places = np.r_[best.ravel(), scores[rows, columns]], np.r_[index.ravel(), start + columns]
            order = np.lexsort((-values, owner))
            kept = order[np.searchsorted(owner[order], np.arange(len(block)))[:, None] + np.arange(k)]
            best, index = values[kept], places[kept]
        return index

    blocks = np.array_split(probes, CORES * -(-len(probes) // (CORES * BLOCK)))
    with threadpool_limits(1), ThreadPoolExecutor(CORES) as threads:
        return np.concatenate(list(threads.map(best_of, blocks)))


def product_alone(probes: np.ndarray, gallery: np.ndarray, _k: int) -> np.ndarray:
    """Every score in float32, with no ranking: the least that a peer must do."""
    scores = np.empty((BLOCK, BLOCK), np.float32)
    for down in range(0, len(probes), BLOCK):
        for across in range(0, len(gallery), BLOCK):
            ours, theirs = probes[down : down + BLOCK], gallery[across : across + BLOCK]
            np.matmul(ours, theirs.T, out=scores[: len(ours), : len(theirs)])
    return scores[0]


PEERS = {"faiss": with_faiss, "blas": with_blas, "product": product_alone}

if __name__ == "__main__":
    peer, *files = sys.argv[1:]
    sides = [np.load(file, mmap_mode="r") for file in files]
    # Within one set, each vector also finds itself.
    found = PEERS[peer](sides[0], sides[-1], 10 + (len(sides) == 1))
    np.save(f"{files[0]}.neighbours.npy", found)
