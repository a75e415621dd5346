"""Whether `quality` predicts errors, and whether flaws pass for identity, on degraded photos of LFW."""

import argparse
import io
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pandas as pd
from dfr_pipelines.own_models import default_of, unfitted
from dfr_pipelines.public_faces import PublicFaces
from PIL import Image, ImageDraw, ImageFilter, ImageOps

from dfr.faces.decode import Photo
from dfr.matching.tiles import Signatures, score_tile
from dfr.pipeline.extractor import Extractor
from dfr.pipeline.face import Annotation
from dfr.pipeline.finder import Found
from dfr.pipeline.loading import Pipeline, load_pipeline
from dfr.status import ImageError
from dfr.training.corpus import ROTATIONS, scored_in

_DISCARDED, _FALSE_MATCH_RATE = 0.2, 0.01
_HALVINGS = 10  # draws of which half of the photos is degraded

Damage = Callable[[Image.Image, np.random.Generator], Image.Image]


def _drawn(draw: Callable[[ImageDraw.ImageDraw, np.random.Generator], object]) -> Damage:
    def damage(photo: Image.Image, rng: np.random.Generator) -> Image.Image:
        draw(ImageDraw.Draw(photo := photo.copy()), rng)
        return photo

    return damage


def _of_levels(change: Callable[[np.ndarray, np.random.Generator], np.ndarray]) -> Damage:
    return lambda photo, rng: Image.fromarray(
        change(np.asarray(photo, np.float32), rng).clip(0, 255).round().astype(np.uint8)
    )


def _compressed(photo: Image.Image, rng: np.random.Generator) -> Image.Image:
    photo.save(data := io.BytesIO(), "JPEG", quality=int(rng.integers(2, 12)))
    return Image.open(data)


def _mask(canvas: ImageDraw.ImageDraw, rng: np.random.Generator) -> None:
    outline = np.array([84, 130, 125, 122, 166, 130, 158, 172, 125, 192, 92, 172]) + rng.integers(-4, 5, 12)
    canvas.polygon(outline.tolist(), fill=tuple(rng.integers(30, 240, 3).tolist()))


def _fence(canvas: ImageDraw.ImageDraw, rng: np.random.Generator) -> None:
    step, width, grey = rng.integers((20, 3, 0), (40, 9, 256)).tolist()
    for start in range(-250, 250, step):
        canvas.line((start, 0, start + 250, 250), (grey,) * 3, width)


def _defocused(levels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * int(rng.integers(3, 10)) + 1,) * 2)
    return cv2.filter2D(levels, -1, disc / disc.sum())


def _speckled(levels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    hit = rng.random((250, 250, 1)) < rng.uniform(0.03, 0.25)
    return np.where(hit, 255 * rng.integers(0, 2, hit.shape), levels)


# Training has code of its own for these kinds.
FAMILIAR: dict[str, Damage] = {
    "blurred": lambda photo, rng: photo.filter(ImageFilter.GaussianBlur(rng.uniform(2, 5))),
    "tiny": lambda photo, rng: photo.resize((int(rng.integers(30, 65)),) * 2, Image.Resampling.LANCZOS),
    "dark": _of_levels(lambda levels, rng: levels * rng.uniform(0.03, 0.15)),
    "masked": _drawn(_mask),
    "noisy": _of_levels(lambda levels, rng: rng.normal(levels, rng.uniform(15, 60))),
    "compressed": _compressed,
}
# Training has nothing of these kinds.
UNFAMILIAR: dict[str, Damage] = {
    "out of focus": _of_levels(_defocused),
    "hazy": _of_levels(lambda levels, rng: 200 + (levels - 200) * rng.uniform(0.05, 0.3)),
    "speckled": _of_levels(_speckled),
    "posterised": lambda photo, rng: ImageOps.posterize(photo, int(rng.integers(1, 4))),
    "doubled": _of_levels(lambda levels, rng: (levels + np.roll(levels, rng.integers(3, 12, 2), (0, 1))) / 2),
    "behind a fence": _drawn(_fence),
}
# With one strength each, no flaw is mild.
SEVERE: dict[str, Damage] = {
    "blurred with radius 3": lambda photo, _: photo.filter(ImageFilter.GaussianBlur(3)),
    "shrunk to 40 pixels": lambda photo, _: photo.resize((40, 40), Image.Resampling.LANCZOS),
    "at 6% brightness": lambda photo, _: photo.point(lambda level: level // 16),
    "masked": _drawn(_mask),
}


class Faces(NamedTuple):
    """The clear photos, and then a degraded copy of each, in which there may be no face."""

    table: pd.DataFrame  # `person`, `rotation` and `kind`
    found: Sequence[Found | None]


def degraded_faces(public: PublicFaces, rows: np.ndarray, kinds: dict[str, Damage]) -> Faces:
    """Whole photos are degraded, and their faces are then found and aligned as usual."""
    rng, finder = np.random.default_rng(0), Extractor(load_pipeline()).finder
    rotation = np.argmax([scored_in(public.photos, each)[rows] for each in range(ROTATIONS)], axis=0)
    clear = pd.DataFrame({"person": public.people[rows], "rotation": rotation, "kind": "clear"})
    poor = clear.assign(kind=rng.choice(list(kinds), len(rows)))
    found: list[Found | None] = list(public.examples(rows).faces)
    for file, kind in zip(public.photos.file[rows], poor.kind, strict=True):
        kinds[kind](Image.open(file).convert("RGB"), rng).save(data := io.BytesIO(), "BMP")
        try:
            found.append(finder.subject(Photo(data.getvalue()), Annotation()))
        except ImageError:
            found.append(None)
    return Faces(pd.concat([clear, poor], ignore_index=True), found)


def scores_and_qualities(faces: Faces, pipelines: Sequence[Pipeline]) -> tuple[np.ndarray, np.ndarray]:
    """Each rotation's people are scored among themselves, by its pipeline. The rest is NaN."""
    scores, quality = np.full((len(faces.found),) * 2, np.nan, np.float32), np.full(len(faces.found), np.nan)
    for rotation, pipeline in enumerate(pipelines):
        extractor, ours = Extractor(pipeline), np.flatnonzero(faces.table.rotation == rotation).tolist()
        described = {row: extractor.face(found) for row in ours if (found := faces.found[row])}
        rows, signatures = list(described), Signatures.of_faces(list(described.values()))
        scores[np.ix_(rows, rows)] = score_tile(pipeline.scoring, signatures, signatures)
        quality[rows] = [face.quality for face in described.values()]
    return scores, quality


def _of_strangers(scores: np.ndarray, people: np.ndarray, rows: np.ndarray) -> np.ndarray:
    among = scores[np.ix_(rows, rows)][people[rows, None] < people[rows]]
    return among[~np.isnan(among)]


def false_non_matches(
    scores: np.ndarray, quality: np.ndarray, people: np.ndarray, mated: np.ndarray
) -> np.ndarray:
    """Among the faces found, with all and without the worst, at the threshold that all of them give."""
    count, rng, rates = len(people) // 2, np.random.default_rng(0), []
    for _ in range(_HALVINGS):
        rows = np.arange(count) + count * (rng.permutation(count) % 2)
        threshold = np.quantile(_of_strangers(scores, people, rows), 1 - _FALSE_MATCH_RATE)
        first, second = rows[mated]
        missed, worse = scores[first, second] < threshold, np.minimum(quality[first], quality[second])
        kept = worse > np.nanquantile(quality[rows], _DISCARDED)
        rates.append((missed[~np.isnan(worse)].mean(), missed[kept].mean()))
    return np.mean(rates, axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--work", type=Path, required=True, help="the work folder of the retraining")
    parser.add_argument("--sface", type=Path, help="the ONNX file, if not the hub's")
    parser.add_argument("--pairs", type=int, help="draw so many of the mated pairs (default: all)")
    args = parser.parse_args()
    public = PublicFaces(args.data, args.work)
    photos, pairs = public.photos, public.pairs("lfw")
    unseen = public.rows(~photos.person.isin(photos.person[photos.view1 | photos.shared]))
    pairs = pairs[pairs.mated & pairs.reference.isin(unseen) & pairs.probe.isin(unseen)]
    pairs = pairs.sample(frac=1, random_state=0).iloc[: args.pairs]
    rows, mated = np.unique([pairs.reference, pairs.probe], return_inverse=True)
    pipelines = {
        "default": [default_of(public, rotation) for rotation in range(ROTATIONS)],
        "label-free": [load_pipeline("label-free")] * ROTATIONS,
        "sface": [unfitted("sface", args.sface)] * ROTATIONS,
    }
    print(f"{len(pairs):,} mated pairs of {len(rows):,} photos")
    for title, kinds in (("familiar", FAMILIAR), ("unfamiliar", UNFAMILIAR), ("severe", SEVERE)):
        faces = degraded_faces(public, rows, kinds)
        people, groups = faces.table.person.to_numpy(), faces.table.groupby("kind").indices
        for name, rotations in pipelines.items():
            scores, quality = scores_and_qualities(faces, rotations)
            before, after = 100 * false_non_matches(scores, quality, people, mated)
            print(f"{title}, {name}: FNMR {before:.1f}% with all, {after:.1f}% without the worst")
            threshold = np.quantile(_of_strangers(scores, people, groups["clear"]), 1 - _FALSE_MATCH_RATE)
            for kind, ours in groups.items():
                passed = 100 * np.mean(_of_strangers(scores, people, ours) >= threshold)
                print(f"  {kind:<24}quality {np.nanmedian(quality[ours]):.2f}, FMR {passed:.1f}%", flush=True)


if __name__ == "__main__":
    main()
