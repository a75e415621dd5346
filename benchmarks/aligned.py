"""`default` on five-point crops, taken as they are and aligned again, against the photos that they came from.

    python benchmarks/aligned.py SOURCE MODELS WORK [--workers 1]

SOURCE is a dataset's folder of JPEGs, with its manifest or its protocol. MODELS holds YuNet, which aligns
the crops as it does those of the packs.
"""

import argparse
import shutil
from pathlib import Path

from packs import cropper

import dfr


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("source", "models", "work"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--workers", type=int)
    args = parser.parse_args()
    crop, crops = cropper(args.models), args.work / "crops"

    def copy(photo: str, to: str) -> None:
        Path(to).write_bytes(crop(photo) if photo.endswith(".jpg") else Path(photo).read_bytes())

    if not crops.exists():
        shutil.copytree(args.source, crops, copy_function=copy)
    sources = {"photos": args.source, "aligned": crops, "aligned again": crops}
    stores = {
        name: dfr.extract(source, args.work / f"{name}.zarr", aligned=name == "aligned", workers=args.workers)
        for name, source in sources.items()
    }
    print(dfr.evaluate(stores, workers=args.workers, absolute_yaw=True, yaw_edges=[0, 22.5, 52.5, 120]))


if __name__ == "__main__":
    main()
