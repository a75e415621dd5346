"""In how many of each folder's pictures dfr finds a face: for sets with faces, and for sets without."""

import argparse
from pathlib import Path

from dfr.faces.decode import Photo
from dfr.pipeline.extractor import Extractor
from dfr.pipeline.face import Annotation
from dfr.pipeline.finder import FaceFinder
from dfr.pipeline.loading import load_pipeline
from dfr.status import ImageError

_SUFFIXES = {".jpg", ".jpeg", ".png", ".pgm", ".webp"}


def shows_a_face(finder: FaceFinder, file: Path) -> bool:
    try:
        finder.subject(Photo(file.read_bytes()), Annotation())
    except ImageError:
        return False
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    finder = Extractor(load_pipeline()).finder
    for folder in parser.parse_args().folders:
        files = sorted(file for file in folder.rglob("*") if file.suffix.lower() in _SUFFIXES)
        found = {file for file in files if shows_a_face(finder, file)}
        print(f"{folder}: a face in {len(found)} of {len(files)}")
        for file in sorted(found if 2 * len(found) < len(files) else set(files) - found)[:30]:
            print(f"  {'found' if file in found else 'none'}: {file.relative_to(folder)}", flush=True)


if __name__ == "__main__":
    main()
