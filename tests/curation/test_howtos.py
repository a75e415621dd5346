"""Runs the how-tos in docs/ as they are written."""

import io
import json
import pickle
import re
import runpy
import shlex
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from benchmark_support import aligned_crop, png
from numpy.testing import assert_equal
from onnx_support import network, pooled_vectors
from PIL import Image

import dfr
from dfr.datasets.synthetic import render_people
from dfr.pipeline import strangers
from dfr.store.reading import Store

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture
def follow(tmp_path, monkeypatch, cli):
    """Runs a page's `sh` blocks, and saves each other block under the name in its first line."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)

    def run(page):
        printed = []
        for language, block in re.findall(r"```(\w+)\n(.*?)```", (DOCS / page).read_text("utf-8"), re.S):
            if language != "sh":
                Path(block.splitlines()[0].removeprefix("# ")).write_text(block, "utf-8")
                continue
            for line in block.splitlines():
                program, *arguments = shlex.split(line.removeprefix("PYTHONPATH=. "), comments=True)
                printed.append(cli(*arguments) if program == "dfr" else runpy.run_path(*arguments))
        return printed

    return run


def test_curating_shards_and_loose_files(rendered, follow):
    table = pd.read_csv(rendered)
    table.loc[2, "subject"] = "synthetic-003"
    Path("shards").mkdir()
    with tarfile.open("shards/000.tar", "w") as shard:
        for row, (path, subject) in enumerate(table[["path", "subject"]].values[:20]):
            labels = json.dumps({"subject": subject, "consent": f"form {row}"}).encode()
            for suffix, data in (("jpg", (rendered.parent / path).read_bytes()), ("json", labels)):
                member = tarfile.TarInfo(f"{row:03}.{suffix}")
                member.size = len(data)
                shard.addfile(member, io.BytesIO(data))
    for subject in ("synthetic-005", "synthetic-006"):
        shutil.copytree(rendered.parent / subject, f"loose/{subject}")
    Image.open(rendered.parent / table["path"][27]).resize((200, 200)).save("loose/synthetic-006/small.jpg")

    Path("test-photos/held").mkdir(parents=True)
    shutil.copy(rendered.parent / table["path"][22], "test-photos/held/1.jpg")

    follow("howto-curate.md")

    assert Store("people").table(["subject"]).value_counts().tolist() == [6] + [5] * 5
    assert [len(list(Path("training", part).glob("*/*.png"))) for part in ("train", "test")] == [20, 5]
    errors = dfr.open_audit("curation").label_errors
    assert errors.iloc[0][["path", "suggestion"]].tolist() == ["000.tar/002.jpg", "synthetic-001"]
    dropped = pd.read_csv("clean.dropped.csv")
    assert dropped["path"][dropped["audit_reason"] == "duplicate"].tolist() == [
        "loose/synthetic-006/small.jpg"
    ]
    assert (
        dropped["subject"][dropped["audit_reason"].str.endswith("other set")].tolist()
        == ["synthetic-005"] * 5
    )
    clean = pd.read_csv("clean.csv").set_index("path")
    assert len(clean) == 25 and clean["consent"]["shards/000.tar/002.jpg"] == "form 2"
    before, after = Store("curation"), Store("clean")
    assert after.table(["subject"]).value_counts().tolist() == [5] * 5
    old, new = (store["path"].tolist().index("000.tar/002.jpg") for store in (before, after))
    assert after.photo(new) == before.photo(old)
    assert_equal(after.signatures([new]), before.signatures([old]))


def test_a_table_with_ones_own_descriptor_and_embedding(follow):
    rendered = render_people("rendered", people=4)
    for path, subject, yaw in pd.read_csv(rendered)[["path", "subject", "yaw"]].values:
        Path("photos", subject[-3:]).mkdir(parents=True, exist_ok=True)
        Path("rendered", path).rename(f"photos/{subject[-3:]}/{yaw}.jpg")

    follow("howto-own-method.md")

    table = pd.read_csv("table/comparison.csv", index_col=0)
    assert table.index.tolist() == ["default", "prfs-lbp", "edges", "pixels"]
    assert {"-90", "15", "90"} <= set(table) and table["45"].isna().all()  # enrolled views are no probes
    assert table[["-15", "15"]].to_numpy().mean() > 0.8
    assert_equal(Store("pixels.zarr")["yaw"], Store("default.zarr")["yaw"])
    assert Path("table/comparison.tex").exists()


def test_a_model_and_three_packs(rendered, rendered_run, follow, monkeypatch):
    monkeypatch.setattr(strangers, "estimated_decision", lambda _: {})
    store, rng = dfr.open(rendered_run), np.random.default_rng(0)
    files = [rendered.parent / path for path in store.path.values]
    crops, people = (
        np.array(list(map(aligned_crop, files, store.landmarks.values, strict=True))),
        store.subject.values,
    )
    vectors = pooled_vectors(crops / 127.5 - 1) + pooled_vectors(crops[:, :, ::-1] / 127.5 - 1)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    expected = []
    for name in ("agedb_30", "cfp_fp", "lfw"):
        first = rng.integers(0, 30, 100)
        second = [rng.choice(np.flatnonzero((people == people[row]) == n % 2)) for n, row in enumerate(first)]
        same, listed = people[first] == people[second], np.column_stack([first, second]).ravel()
        Path(f"{name}.bin").write_bytes(pickle.dumps((list(map(png, crops[listed])), same.tolist())))
        distances = np.square(vectors[first] - vectors[second]).sum(axis=1)
        right = ((distances < np.arange(0, 4, 0.01)[:, None]) == same).reshape(400, 10, 10).sum(axis=2)
        best = (right.sum(axis=1, keepdims=True) - right).argmax(axis=0)
        expected.append(right[best, range(10)] / 10)
    network(Path("mine.onnx")), network(Path("baseline.onnx"), seed=1)

    printed = follow("howto-benchmarks.md")

    for folds in expected:
        assert re.search(rf"{100 * folds.mean():.2f}%? ± {100 * folds.std():.2f}", printed[0].out)
    for name in ("-benchmarks.tex", ".tex", "-tar.csv", "-yaw.pdf", "-roc.pdf", "-heatmaps.pdf"):
        assert Path(f"paper/comparison{name}").exists() and Path(f"both/comparison{name}").exists()
    assert Path("both/comparison-differences.tex").exists()
    assert pd.read_csv("paper/comparison.csv")["method"].tolist() == ["mine"]
