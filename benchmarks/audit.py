"""Plant faults among a labelled dataset's photos, and count how many `dfr audit` finds.

python benchmarks/audit.py LFW [--pipeline sface --model FILE]
python benchmarks/audit.py --unplanted STORE [STORE ...]   # what it would drop from clean sets
python benchmarks/audit.py --against STORE [STORE ...]     # people that two halves of a set share
python benchmarks/audit.py --names STORE [STORE ...]       # whom `dfr search` would give a name
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from planting import SPLIT_PEOPLE, plant

import dfr
from dfr.curation.decisions import read_decisions
from dfr.jobs.match.plan import read_signatures
from dfr.jobs.search import Gallery, score_store
from dfr.jobs.strangers import conditions_of, store_bounds
from dfr.matching.verdicts import Conditions
from dfr.status import Status
from dfr.store.reading import Store


def report_audit(store: Store, table: pd.DataFrame, out: Path) -> None:
    found = dfr.audit(store, out=out)
    lines = read_decisions(out / "decisions.csv", store).reindex(table.index).fillna("")
    dropped, relabelled = lines["decision"] == "drop", lines["decision"] == "relabel"

    def show(title: str, hits: pd.Series) -> None:
        missed = table["kind"][hits.index[~hits]].replace("", None).value_counts().to_dict()
        print(f"{title}: {hits.sum()} of {len(hits)}", f"(missed: {missed})" * bool(missed))

    fault, group = table["fault"], found.duplicates.set_index("image")["group"].reindex(table.index)
    originals = table["original"][fault == "copy"]
    together = group[originals.index] == group[originals].to_numpy()
    show("Copies found", together)
    keep = found.duplicates.set_index("image")["keep"].reindex(table.index, fill_value=False)
    show("The original kept", pd.Series(keep[originals].to_numpy(), originals.index)[together])
    show("Strangers dropped", dropped[fault == "stranger"])
    show("Unusable faces dropped", dropped[fault == "unusable"])
    print("Strangers and unusable faces relabelled:", relabelled[fault.isin(["stranger", "unusable"])].sum())
    renamed = lines["new_subject"].str.removesuffix(" again")
    show("Swapped labels mended", (relabelled & (renamed == table["truth"]))[fault == "swap"])
    good = (fault == "") & ~table.index.isin(originals)
    print(f"Of {good.sum()} good photos, dropped:", lines["reason"][good & dropped].value_counts().to_dict())
    print("  and given a wrong name:", (good & relabelled & (renamed != table["truth"])).sum())
    pairs = found.same_people[["subject", "suggestion"]].map(lambda name: name.removesuffix(" again"))
    same = (pairs["subject"] == pairs["suggestion"]).sum()
    print(f"People under two names: {same} of {SPLIT_PEOPLE}; {len(pairs) - same} other pairs")


def report_unplanted(store: Store, out: Path) -> None:
    dfr.audit(store, out=out)
    lines = read_decisions(out, store).query("decision != 'keep'")
    print(f"{store.url}: of {store.size},", lines.groupby(["decision", "reason"]).size().to_dict())


def report_overlap(store: Store, folder: Path) -> None:
    """A third of the people are in each half alone. The others' photos go to the two halves in turn."""
    (whole,) = dfr.export("manifest", store, folder / "whole.csv")
    table = pd.read_csv(whole, dtype=str)[["path", "subject"]]
    third = pd.factorize(table["subject"], sort=True)[0] % 3
    is_test = np.where(third == 2, table.groupby("subject").cumcount() % 2, third).astype(bool)
    for name, half in (("train", table[~is_test]), ("test", table[is_test])):
        half.to_csv(folder / f"{name}.csv", index=False)
        dfr.from_embeddings(store.url, folder / f"{name}.csv", out=folder / name)
    found = dfr.audit(folder / "train", against=folder / "test", out=folder / "audit").shared_people
    found, ours = found[found["whole_person"]], set(table["subject"][~is_test])
    shared = ours & set(table["subject"][is_test])
    for title, people in (
        ("listed", set(found["subject"])),
        ("clear", set(found["subject"][found["clear"]])),
    ):
        print(f"{store.url}, {title}: {len(people & shared)} of {len(shared)} shared people, ", end="")
        print(f"and {len(people - shared)} of {len(ours - shared)} others")


def report_names(store: Store) -> None:
    """Half the people are enrolled with five images each. The other images, but no profiles, are sought."""
    table = store.table().rename(columns={"subject": "truth"})
    clean = table[(store.status == Status.OK) & (table.get("view", "frontal") != "profile")]
    enrolled = clean[clean["truth"].isin(clean["truth"].unique()[::2])].groupby("truth").head(5)
    probes, rows = clean.drop(enrolled.index), enrolled.index.to_numpy()
    faces = read_signatures(store, probes.index.to_numpy())
    seen = list(map(Conditions, *conditions_of(store, probes.index.to_numpy()), strict=True))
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
    parser.add_argument("dataset", nargs="?")
    for option in ("--unplanted", "--against", "--names"):
        parser.add_argument(option, nargs="+", default=[], metavar="STORE")
    parser.add_argument("--pipeline", default="default")
    parser.add_argument("--model")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="work here, and leave the files")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (args.keep or Path(scratch)).resolve()
        folder.mkdir(exist_ok=True)
        for number, location in enumerate(args.unplanted):
            report_unplanted(Store.of(location), folder / f"unplanted-{number}")
        for number, location in enumerate(args.against):
            report_overlap(Store.of(location), folder / f"halves-{number}")
        for location in args.names:
            report_names(Store.of(location))
        if not args.dataset:
            return
        table = plant(args.dataset, folder, args.seed)
        table[["path", "subject"]].to_csv(folder / "manifest.csv", index=False)
        dfr.extract(folder / "manifest.csv", out=folder / "store", pipeline=args.pipeline, model=args.model)
        report_audit(Store(folder / "store"), table, folder / "audit")


if __name__ == "__main__":
    main()
