"""Plant faults among CFP's frontal images, and count how many `dfr audit` finds.

    python benchmarks/audit.py ../shared/data/cfp [--pipeline sface --model FILE]

It also counts how often `dfr search` would give a stranger a name, and an enrolled person the right one.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

import dfr
from dfr.datasets.sources import read_source
from dfr.jobs.match.plan import read_signatures
from dfr.jobs.search import Gallery, score_store
from dfr.jobs.strangers import conditions_of, store_bounds
from dfr.matching.verdicts import Conditions
from dfr.status import Status
from dfr.store.reading import Store

SWAPS, COPIES, SPLIT_PEOPLE = 50, 200, 5
CHANGES = [(0.5, 90), (0.75, 75), (1.5, 90), (1.0, 30), (1.0, 60)]  # scale, and JPEG quality


def plant(cfp: str, folder: Path, seed: int) -> pd.DataFrame:
    """`truth` is who an image shows, and `original` the row that a copy was made from."""
    rng, source = np.random.default_rng(seed), read_source(cfp)
    table = source.table[source.table["view"] == "frontal"].reset_index()[["path", "subject"]]
    table = table.assign(
        path=f"{source.root}/" + table["path"], truth=table["subject"], original=-1, fault=""
    )
    people = rng.permutation(table["subject"].unique().tolist())
    split = table["subject"].isin(people[:SPLIT_PEOPLE])
    table.loc[split & (table.index % 2 == 0), "subject"] += " again"
    chosen = rng.permutation(table.index[~split])
    for row in chosen[:SWAPS]:
        others = [name for name in people[SPLIT_PEOPLE:] if name != table["truth"][row]]
        table.loc[row, ["subject", "fault"]] = str(rng.choice(others)), "swap"
    copies = table.loc[chosen[SWAPS : SWAPS + COPIES]].assign(original=lambda own: own.index, fault="copy")
    for number, row in enumerate(copies.index):
        scale, quality = CHANGES[number % len(CHANGES)]
        image = Image.open(table["path"][row]).convert("RGB")
        copies.loc[row, "path"] = path = str(folder / f"copy{number}.jpg")
        image.resize([round(side * scale) for side in image.size]).save(path, quality=quality)
    return pd.concat([table, copies], ignore_index=True)


def report_audit(store: Store, table: pd.DataFrame, out: Path) -> None:
    found = dfr.audit(store, out=out)
    swapped = found.label_errors.assign(planted=lambda own: table["fault"][own["image"]].to_numpy() == "swap")
    right = swapped["suggestion"].to_numpy() == table["truth"][swapped["image"]].to_numpy()
    print(f"Swapped labels in the first 100 entries: {swapped['planted'][:100].sum()} of {SWAPS}")
    clear = swapped["clear"]
    print(f"  {len(swapped)} entries; {clear.sum()} clear, of which {(right & clear).sum()} right")
    group = found.duplicates.set_index("image")["group"].reindex(table.index)
    copies = table[table["fault"] == "copy"]
    together = group[copies.index].to_numpy() == group[copies["original"]].to_numpy()
    others = (~found.duplicates["keep"]).sum() - together.sum()
    print(f"Copies found: {together.sum()} of {COPIES}; {others} other drops")
    pairs = found.same_people[["subject", "suggestion"]].map(lambda name: name.removesuffix(" again"))
    same = (pairs["subject"] == pairs["suggestion"]).sum()
    print(f"People under two names: {same} of {SPLIT_PEOPLE}; {len(pairs) - same} other pairs")


def report_names(store: Store, table: pd.DataFrame) -> None:
    """Half the people are enrolled with five images each. All other images are searched for."""
    clean = table[(table["fault"] == "") & (table["subject"] == table["truth"]) & (store.status == Status.OK)]
    enrolled = clean[clean["truth"].isin(clean["truth"].unique()[::2])].groupby("truth").head(5)
    probes, rows = clean.drop(enrolled.index), enrolled.index.to_numpy()
    faces = read_signatures(store, probes.index.to_numpy())
    seen = list(map(Conditions, *conditions_of(store, probes.index.to_numpy())))
    scores, known = score_store(store, rows, faces), probes["truth"].isin(enrolled["truth"]).to_numpy()
    gallery = Gallery(store, rows, store_bounds(store, rows))
    for fusion in ("mean", "max"):
        answers = [gallery.name(faces[[n]], seen[n], scores[n], fusion) for n in range(len(faces))]
        names = np.array([answer.name or "" for answer in answers])
        right, wrong = names[known] == probes["truth"][known], names[~known] != ""
        print(f"Search by {fusion}: {right.mean():.1%} of {len(right)} named rightly; ", end="")
        print(f"{wrong.mean():.1%} of {len(wrong)} strangers named")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cfp")
    parser.add_argument("--pipeline", default="default")
    parser.add_argument("--model")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="work here, and leave the files")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (args.keep or Path(scratch)).resolve()
        folder.mkdir(exist_ok=True)
        table = plant(args.cfp, folder, args.seed)
        table[["path", "subject"]].to_csv(folder / "manifest.csv", index=False)
        dfr.extract(folder / "manifest.csv", out=folder / "store", pipeline=args.pipeline, model=args.model)
        report_audit(Store(folder / "store"), table, folder / "audit")
        report_names(Store(folder / "store"), table)


if __name__ == "__main__":
    main()
