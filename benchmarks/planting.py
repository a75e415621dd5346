"""A scraped pile, made by planting known faults among the photos of a labelled dataset."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps

from dfr.datasets.sources import read_source

PEOPLE, FEWEST_PHOTOS, MOST_PHOTOS = 100, 5, 10
SWAPS, STRANGERS, SPLIT_PEOPLE, COPIES_OF_A_KIND, UNUSABLE_OF_A_KIND = 30, 40, 4, 20, 12

Change = Callable[[Image.Image], Image.Image]


def _scaled(image: Image.Image, scale: float, method: int = Image.Resampling.BICUBIC) -> Image.Image:
    return image.resize((round(image.width * scale), round(image.height * scale)), method)


def _masked(image: Image.Image) -> Image.Image:
    box = np.multiply([0.3, 0.48, 0.7, 0.8], image.size * 2).tolist()
    ImageDraw.Draw(image).rounded_rectangle(box, image.width // 12, fill=(150, 190, 220))
    return image


# Each change, and the JPEG quality that it is saved at.
COPIES: dict[str, tuple[Change, int]] = {
    "quality 30": (lambda image: image, 30),
    "quality 60": (lambda image: image, 60),
    "quality 95": (lambda image: image, 95),
    "grey": (ImageOps.grayscale, 90),
    "cropped": (lambda image: ImageOps.crop(image, image.width // 11), 90),
    "halved": (lambda image: _scaled(image, 0.5, Image.Resampling.LANCZOS), 90),
    "shrunk": (lambda image: _scaled(image, 0.75), 75),
    "enlarged": (lambda image: _scaled(image, 1.5), 90),
    "doubled": (lambda image: _scaled(image, 2, Image.Resampling.BILINEAR), 80),
    "mirrored": (ImageOps.mirror, 90),
    "stray name": (lambda image: image, 85),
}
UNUSABLE: dict[str, Change] = {
    "blurred": lambda image: image.filter(ImageFilter.GaussianBlur(image.width / 50)),
    "dark": lambda image: ImageEnhance.Brightness(image).enhance(0.06),
    "pixelated": lambda image: _scaled(image, 28 / image.width, Image.Resampling.BOX).resize(
        image.size, Image.Resampling.NEAREST
    ),
    "masked": _masked,
}


def plant(dataset: str, folder: Path, seed: int) -> pd.DataFrame:
    """`truth` is who an image shows, and `original` the row that a copy was made from.

    Even and odd seeds share no person.
    """
    rng, source = np.random.default_rng(seed), read_source(dataset)
    photos = source.table.query("view == 'frontal'") if "view" in source.table else source.table
    photos = photos[pd.factorize(photos["subject"], sort=True)[0] % 2 == seed % 2][["path", "subject"]]
    photos = photos.assign(
        path=f"{source.root}/" + photos["path"], truth=photos["subject"], original=-1, fault="", kind=""
    )
    sizes = photos["subject"].value_counts().sort_index()
    people = rng.permutation(sizes.index[sizes >= FEWEST_PHOTOS].tolist())[: min(PEOPLE, len(sizes) * 4 // 5)]
    table = photos[photos["subject"].isin(people)].groupby("subject").head(MOST_PHOTOS).reset_index(drop=True)
    split, others = table["subject"].isin(people[:SPLIT_PEOPLE]), people[SPLIT_PEOPLE:]
    table.loc[split & (table.index % 2 == 0), "subject"] += " again"
    untouched = iter(rng.permutation(table.index[~split]))

    def another_name(row: int) -> str:
        return str(rng.choice(others[others != table["truth"][row]]))

    def saved(row: int, change: Change, quality: int) -> str:
        path = folder / f"{rng.integers(1 << 60):x}.jpg"
        change(Image.open(table["path"][row]).convert("RGB")).save(path, quality=quality)
        return str(path)

    for _ in range(SWAPS):
        row = next(untouched)
        table.loc[row, ["subject", "fault"]] = another_name(row), "swap"
    for kind in list(UNUSABLE) * UNUSABLE_OF_A_KIND:
        row = next(untouched)
        table.loc[row, ["path", "fault", "kind"]] = saved(row, UNUSABLE[kind], 90), "unusable", kind
    copies = []
    for kind in list(COPIES) * COPIES_OF_A_KIND:
        row = next(untouched)
        subject = another_name(row) if kind == "stray name" else table["subject"][row]
        copy = {"path": saved(row, *COPIES[kind]), "subject": subject, "original": row, "kind": kind}
        copies.append({**table.loc[row], **copy, "fault": "copy"})
    strangers = photos[~photos["subject"].isin(people)].drop_duplicates("subject")
    strangers = strangers.sample(min(STRANGERS, len(strangers)), random_state=rng)
    strangers = strangers.assign(subject=rng.choice(others, len(strangers)), fault="stranger")
    table = pd.concat([table, pd.DataFrame(copies), strangers], ignore_index=True)
    # Shuffled, so that an original is not simply the first of its group.
    order = rng.permutation(len(table))
    table["original"] = np.r_[np.argsort(order), -1][table["original"]]
    return table.iloc[order].reset_index(drop=True)
