"""Where extraction's CPU time goes, against its floor: decoding, and one pass of each network.

python benchmarks/stages.py ../shared/data/lfw [--pipeline sface --model FILE]
"""

import argparse
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

from every_pipeline import extract_all, sample
from threadpoolctl import threadpool_limits

from dfr.faces.blaze import BlazeNetwork
from dfr.faces.decode import Photo
from dfr.faces.detector import BlazeFace
from dfr.faces.mesh import FaceMesh
from dfr.faces.runtime import openvino
from dfr.features.embedding import Embedder
from dfr.features.folded import FoldedMaps
from dfr.features.projection import Projection
from dfr.geometry.profile_net import ProfileNet
from dfr.geometry.shape_model import PointFitter
from dfr.pipeline.extractor import Extractor
from dfr.pipeline.loading import load_pipeline

STAGES = {
    "Decoding": [(Photo, "__init__"), (Photo, "pixels")],
    "Detection": [(BlazeFace, "__call__")],
    "Profile network": [(ProfileNet, "__call__")],
    "Face Mesh": [(FaceMesh, "__call__")],
    "Shape fit": [(PointFitter, "__call__")],
    "Quality": [(Extractor, "assess")],
    "Lifting or cropping": [(Extractor, "_image")],
    "Descriptor": [(FoldedMaps, "__call__"), (Embedder, "__call__")],
    "Projection": [(Projection, "__call__")],
}
NETWORKS = [(openvino.InferRequest, "infer"), (BlazeNetwork, "__call__")]


class Clock:
    """Seconds per stage, without those of a stage inside it, and the part of them that is floor."""

    def __init__(self) -> None:
        self.spent, self.floor, self.running = Counter(), Counter(), ["Other"]

    def timed(self, stage: str | None, method):
        """With no `stage`, the method is a network of the stage that calls it."""

        def call(*arguments, **options):
            outer, started = self.running[-1], time.thread_time()
            self.running.append(stage)
            try:
                return method(*arguments, **options)
            finally:
                self.running.pop()
                seconds = time.thread_time() - started
                if stage:
                    self.spent.update({stage: seconds})
                    self.spent.update({outer: -seconds})
                else:
                    self.floor[outer] += seconds

        return call


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--pipeline", default="default")
    parser.add_argument("--model")
    parser.add_argument("--images", type=int, default=1000)
    args = parser.parse_args()
    extractor, clock = Extractor(load_pipeline(args.pipeline, model=args.model)), Clock()
    files = sample(args.photos, args.images)
    extract_all(extractor, files[:64])
    with ExitStack() as patches:
        for stage, methods in (STAGES | {None: NETWORKS}).items():
            for owner, name in methods:
                patches.enter_context(patch.object(owner, name, clock.timed(stage, getattr(owner, name))))
        started = time.thread_time()
        extract_all(extractor, files)
        total = time.thread_time() - started
    clock.spent["Other"] += total
    clock.floor["Decoding"] = clock.spent["Decoding"]
    clock.spent["All"], clock.floor["All"] = total, clock.floor.total()
    print("| Stage | ms | Share | Of which floor, ms |\n|---|---|---|---|")
    for stage in (*STAGES, "Other", "All"):
        spent, floor = (1000 * each[stage] / len(files) for each in (clock.spent, clock.floor))
        print(f"| {stage} | {spent:.2f} | {clock.spent[stage] / total:.0%} | {floor:.2f} |")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
