"""Record checksums of the public photos, by which reports know them as seen in training under any name."""

import argparse
from pathlib import Path

import numpy as np

from dfr.datasets.photos import content_hash
from dfr.store.provenance import PUBLIC_PHOTOS, checksums
from dfr.training.corpus import public_photos


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds lfw, cfp and pointing04")
    photos = public_photos(parser.parse_args().data)
    photos["checksum"] = checksums(content_hash(file.read_bytes()) for file in photos.file)
    # In the order of the checksums, a photo's place says nothing of who it shows.
    photos = photos.sort_values("checksum")
    np.savez_compressed(
        PUBLIC_PHOTOS,
        checksum=photos.checksum.to_numpy("S"),
        dataset=photos.dataset.to_numpy("U"),
        fold=photos.fold.to_numpy(np.int8),
    )


if __name__ == "__main__":
    main()
