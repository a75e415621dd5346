"""Whatever happened to the photos and the run, it ends as a fresh run would, and names no erased person.

DFR_TEST_HISTORIES=500 draws more sequences than the few that CI has time for.
"""

import os
import shutil
import tempfile
from dataclasses import dataclass
from functools import cache
from itertools import count
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test
from store_support import decoded

import dfr
from dfr.faces.decode import Photo
from dfr.jobs.extract import job
from dfr.pipeline.extractor import Extractor
from dfr.status import Status

PIPELINES = ("default", "label-free")
ANY = st.integers(0, 1000)


@dataclass
class File:
    source: str  # day1 and day2 have a folder per person, and `listed` has a manifest
    subject: str
    name: str
    data: bytes
    former_subject: str = ""

    @property
    def path(self):
        return self.name if self.source == "listed" else f"{self.subject}/{self.name}"


def write(files, root):
    """Bring the folders into line with `files`, leaving alone those that are right. Returns the sources."""
    wanted = {root / file.source / file.path: file.data for file in files}
    for path in set(root.rglob("*.jpg")) - set(wanted):
        path.unlink()
    for path, data in wanted.items():
        if not path.exists() or path.read_bytes() != data:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
    listed = [(file.path, file.subject, file.former_subject) for file in files if file.source == "listed"]
    table = pd.DataFrame(listed, columns=["path", "subject", "subject_before"])
    table.to_csv(root / "listed/manifest.csv", index=False)
    sources = [root / "day1", root / "listed/manifest.csv", root / "day2"]
    return [source for source in sources if source.exists()]


def rows_of(store):
    dataset = dfr.open(store).drop_vars(["file_stamp", "image"]).load()
    dataset = dataset.isel(image=dataset.status != Status.ERASED)
    return dataset.sortby(["source_index", "path"]).drop_attrs()


def figures_of(store):
    report = dfr.evaluate(store, fresh=True, by="subject").to_dict()
    return {key: value for key, value in report.items() if key not in ("state", "name")}


class History(RuleBasedStateMachine):
    pictures: list[bytes]

    def __init__(self):
        super().__init__()
        self.root, self.numbers = Path(tempfile.mkdtemp()), count()
        self.store, self.pipeline = self.root / "outputs/run/signatures.zarr", PIPELINES[0]
        self.erased_people, self.erased_photos, self.may_have_vanished = set(), set(), False
        # These never change, so that no source is ever empty.
        self.fixed = [self.new_file("day1", "ann", 0), self.new_file("listed", "ann", 1)]
        places = [
            ("day1", 5),
            ("day1", 6),
            ("day1", 7),
            ("listed", 10),
            ("listed", 11),
            ("day1", 15),
            ("listed", 16),
        ]
        self.files = [self.new_file(source, f"canary-{picture // 5}-", picture) for source, picture in places]
        self.extract()

    def new_file(self, source, subject, picture):
        number = next(self.numbers)
        # Bytes after the end of a JPEG make it another file.
        return File(
            source, subject, f"{number}.jpg", self.pictures[picture % len(self.pictures)] + b"#%d" % number
        )

    def is_erased(self, file):
        return file.subject in self.erased_people or file.data in self.erased_photos

    def pick(self, number, kept=False):
        files = [file for file in self.files if not (kept and self.is_erased(file))]
        return files[number % len(files)] if files else None

    def extract(self, **options):
        dfr.extract(write(self.fixed + self.files, self.root / "photos"), self.store, workers=1, **options)

    @rule(beside=ANY, picture=ANY)
    def add(self, beside, picture):
        other = self.pick(beside) or self.fixed[0]
        self.files.append(self.new_file(other.source, other.subject, picture))

    @rule(which=ANY, picture=ANY)
    def change(self, which, picture):
        if file := self.pick(which, kept=True):
            file.data = self.new_file("", "", picture).data
            self.may_have_vanished = True  # it may move as well, and then nothing ties it to its row

    @rule(which=ANY)
    def delete(self, which):
        if file := self.pick(which):
            self.files.remove(file)
            self.may_have_vanished = True

    @rule(which=ANY, beside=ANY)
    def move(self, which, beside):
        if file := self.pick(which):
            other = self.pick(beside)
            file.source, file.subject, file.name = other.source, other.subject, f"{next(self.numbers)}.jpg"
            file.former_subject = ""

    @rule(which=ANY)
    def rename_a_person(self, which):
        if chosen := self.pick(which):
            old, new = chosen.subject, f"canary-{100 + next(self.numbers)}-"
            for file in self.files:
                file.subject = new if file.subject == old else file.subject

    @rule(which=ANY, like=ANY)
    def relabel(self, which, like):
        if listed := [file for file in self.files if file.source == "listed"]:
            file = listed[which % len(listed)]
            file.former_subject, file.subject = file.subject, self.pick(like).subject

    @precondition(lambda self: not (self.root / "photos/day2").exists())
    @rule(which=ANY)
    def add_a_second_source(self, which):
        self.extract()
        self.fixed.append(self.new_file("day2", "ann", 2))
        if (file := self.pick(which, kept=True)) and file.source == "day1":
            self.files.append(File("day2", file.subject, file.name, file.data))
        sources = write(self.fixed + self.files, self.root / "photos")
        dfr.extract(sources[-1], self.store, add_source=True, workers=1)

    @rule(prune=st.booleans())
    def update(self, prune):
        self.extract(prune=prune)
        self.may_have_vanished &= not prune

    @rule(which=ANY, by=st.sampled_from(["subject", "where", "path"]))
    def forget(self, which, by):
        if not (file := self.pick(which, kept=True)) or file.subject == "ann":
            return
        # Without pruning, a vanished row of the person may hold the bytes of a file that is now another's.
        self.update(prune=True)
        if by == "path":
            dfr.forget(self.store, path=f"{file.source}/{file.path}")
            self.erased_photos.add(file.data)
        else:
            dfr.forget(
                self.store, **{by: file.subject if by == "subject" else f"subject == '{file.subject}'"}
            )
            self.erased_photos |= {other.data for other in self.files if other.subject == file.subject}
            self.erased_people.add(file.subject)
        self.check_names()

    @rule()
    def upgrade(self):
        self.pipeline = PIPELINES[self.pipeline == PIPELINES[0]]
        self.extract(pipeline=self.pipeline, upgrade=True, prune=True)

    @rule(out=st.sampled_from(["run", "elsewhere/report"]))
    def evaluate(self, out):
        dfr.evaluate(self.store, out=self.root / "outputs" / out, by="subject")

    @rule(out=st.sampled_from(["run/audit", "elsewhere/audit"]))
    def audit(self, out):
        dfr.audit(self.store, out=self.root / "outputs" / out, workers=1)

    def check_names(self):
        if self.erased_people:
            everything = decoded(self.root / "outputs")
            assert [name for name in self.erased_people if name.encode() in everything] == []

    def teardown(self):
        try:
            self.extract(prune=self.may_have_vanished)
            self.check_names()
            kept = [file for file in self.fixed + self.files if not self.is_erased(file)]
            for file in kept:
                file.former_subject *= file.former_subject not in self.erased_people
            fresh = self.root / "fresh.zarr"
            dfr.extract(write(kept, self.root / "copies"), fresh, pipeline=self.pipeline, workers=1)
            ours, theirs = rows_of(self.store), rows_of(fresh)
            assert ours.equals(theirs), f"{ours}\n{theirs}"
            assert figures_of(self.store) == figures_of(fresh)
        finally:
            shutil.rmtree(self.root)


@pytest.fixture
def remembering(monkeypatch):
    """Each picture goes through each pipeline once. Pages are written without their plotting library."""
    faces, extract_batch = {}, Extractor.extract_batch

    def open_photo(data):
        photo = Photo(data)
        photo.picture = data.rpartition(b"#")[0]
        return photo

    def remembered(self, batch):
        keys = [(self.pipeline.fingerprint, photo.picture) for photo, _ in batch]
        if new := {key: each for key, each in zip(keys, batch, strict=True) if key not in faces}:
            faces.update(zip(new, extract_batch(self, list(new.values())), strict=True))
        return [faces[key] for key in keys]

    load = cache(job.load_pipeline)
    monkeypatch.setattr("dfr.datasets.photos.Photo", open_photo)
    monkeypatch.setattr(Extractor, "extract_batch", remembered)
    monkeypatch.setattr(job, "load_pipeline", lambda pipeline, **_: load(pipeline))
    monkeypatch.setattr("dfr.plot.report.get_plotlyjs", str)


def test_any_history_ends_as_a_fresh_run(rendered, remembering):
    History.pictures = [file.read_bytes() for file in sorted(rendered.parent.glob("*/*.jpg"))]
    sequences = int(os.environ.get("DFR_TEST_HISTORIES", 6))
    # Shrinking a failure would take minutes.
    drawn = settings(max_examples=sequences, stateful_step_count=10, phases=[Phase.generate])
    run_state_machine_as_test(History, settings=drawn)
