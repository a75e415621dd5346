"""CPU time of extracting for three pipelines in one pass, against three passes.

python benchmarks/one_pass.py PHOTOS SFACE.onnx [--limit 400]
"""

import argparse
import tempfile
import time

from dfr.execution.choice import Execution
from dfr.jobs.extract.job import Target, extract_stores
from dfr.jobs.extract.plan import Choices


def seconds(photos: str, methods: list[tuple[str, str | None]], limit: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        targets = [Target(f"{folder}/{name}/signatures.zarr", name, model) for name, model in methods]
        start = time.process_time()
        extract_stores(photos, targets, Choices(limit=limit), Execution.of(1, None))
        return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos")
    parser.add_argument("sface")
    parser.add_argument("--limit", type=int, default=400)
    args = parser.parse_args()
    methods = [("default", None), ("label-free", None), ("sface", args.sface)]
    seconds(args.photos, methods, 4)  # imports, and loads the kernels
    apart = sum(seconds(args.photos, [method], args.limit) for method in methods)
    together = seconds(args.photos, methods, args.limit)
    print(f"Three passes {apart:.1f} s, one pass {together:.1f} s: {together / apart:.0%}")


if __name__ == "__main__":
    main()
