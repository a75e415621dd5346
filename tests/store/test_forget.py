import json
import re
import shlex
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from store_support import decoded, files_of, plain
from support import dataset

import dfr
from dfr.errors import DfrError
from dfr.store.lock import writer_lock
from dfr.verbs import evaluate

NAME = "synthetic-002"
ROWS = [5, 6, 7, 8, 9]


def traces(run, rows):
    store = dfr.open(run).isel(image=rows)
    arrays = [values for name, values in store.items() if values.ndim > 1 and not name.endswith("_weight")]
    text = [*store.subject.values, *store.path.values, *store.content_hash.values]
    return [value.encode() for value in text] + [row.tobytes() for array in arrays for row in array.values]


def test_nothing_of_a_person_is_left(own_run, cli):
    dfr.match(own_run, out=own_run / "dense.zarr", dense=True)
    dfr.audit(own_run, out=own_run / "audit")
    (own_run / "mine.txt").write_text("notes")
    for leftover in ("path/c/0", "landmarks/c/0/0/0"):
        chunk = own_run / "signatures.zarr" / leftover
        shutil.copy(chunk, f"{chunk}.1234.partial")
    shutil.copy(own_run / "report.html", own_run / "report.html.1234.partial")
    before, secrets = plain(own_run / "signatures.zarr"), traces(own_run, ROWS)
    everything = decoded(own_run)
    assert all(secret in everything for secret in secrets)

    printed = cli("forget", own_run, "--subject", NAME).out
    everything = decoded(own_run)
    assert not any(secret in everything for secret in secrets)
    assert not list(own_run.rglob("*.partial"))
    assert all(
        words in printed for words in ("Erased 5 images", "the photos", "exports", "fitted", "S3", "mine.txt")
    )

    after = plain(own_run / "signatures.zarr")
    assert after.drop_isel(image=ROWS).equals(before.drop_isel(image=ROWS))
    for name, values in after.isel(image=ROWS).drop_vars("status").items():
        assert set(pd.Series(values.values.ravel().tolist()).dropna()) <= {0, ""}, name
    nearest, dense = plain(own_run / "matches.zarr"), plain(own_run / "dense.zarr").score
    assert not np.isin(nearest["index"], ROWS).any()
    assert all(scores.isnull().all() for scores in (nearest.score[ROWS], dense[ROWS], dense[:, ROWS]))
    assert json.loads((own_run / "report.json").read_text())["dfr_version"]


def test_a_dry_run_changes_nothing(own_run):
    before = files_of(own_run)
    assert dfr.forget(own_run, subject=NAME, dry_run=True).rows == ROWS
    assert files_of(own_run) == before


def test_extraction_brings_no_one_back_unasked(own_run, photos):
    dfr.forget(own_run, subject=NAME, path="synthetic-001/00_yaw-30.jpg")
    shutil.copy(photos / "synthetic-003/00_yaw-30.jpg", photos / NAME / "new photo.jpg")
    shutil.copy(photos / NAME / "00_yaw-30.jpg", photos / "renamed.jpg")
    for _ in range(2):
        store = dfr.extract(photos, own_run)
        assert dfr.info(store).facts["statuses"] == {"ok": 24, "erased": 7}
        assert not re.search(rb"synthetic-002|renamed|001/00_yaw", decoded(own_run / "signatures.zarr"))
    assert dfr.info(dfr.extract(photos, own_run, restore_forgotten=True)).facts["statuses"]["ok"] == 32


def test_copies_of_an_image_go_with_it(photos, tmp_path):
    shutil.copy(photos / NAME / "00_yaw-30.jpg", photos / NAME / "copy.jpg")
    dfr.extract(photos / NAME, tmp_path / "s.zarr")
    dfr.match(tmp_path / "s.zarr", out=tmp_path / "far/m.zarr")
    erasure = dfr.forget(tmp_path / "s.zarr", path=photos / NAME / "copy.jpg", also=tmp_path / "far/m.zarr")
    assert (erasure.rows, erasure.copies) == ([0, 5], ["00_yaw-30.jpg"])
    assert set(plain(tmp_path / "far/m.zarr")["index"].values.ravel()) == {-1, 1, 2, 3, 4}


def test_a_typing_mistake_erases_nothing(own_run, cli):
    before = files_of(own_run)
    with pytest.raises(DfrError, match=f"Did you mean '{NAME}'"):
        dfr.forget(own_run, subject=["synthetic-001", NAME.upper()])
    assert "has no image" in cli("forget", own_run, "--path", "a.jpg", status=1).err
    assert "No image" in cli("forget", own_run, "--where", "yaw > 999", status=1).err
    cli("forget", own_run, status=2)
    cli("forget", own_run, "--subject", "", status=2)
    assert files_of(own_run) == before


def is_named_in(folder, name=NAME):
    return name.encode() in decoded(folder)


def test_a_condition_that_fits_nothing_fails_after_an_erasure_too(own_run, cli):
    cli("forget", own_run, "--where", f"subject == {NAME}")
    assert "No image" in cli("forget", own_run, "--where", "subject == nobody", status=1).err
    assert "Erased 0 images" in cli("forget", own_run, "--where", f"subject == {NAME}").out


@pytest.mark.parametrize(
    ("where", "people"),
    [
        (f"subject == {NAME}", [NAME]),
        (f"subject in ({NAME}, synthetic-003) and yaw < 90", [NAME, "synthetic-003"]),
        ("consent == withdrawn", [NAME]),
        ("session == 2", []),
        (f"subject == {NAME} and yaw > 0", []),
    ],
)
def test_a_condition_that_means_a_person_keeps_their_new_photos_out(own_run, photos, where, people):
    table = pd.read_csv(manifest := photos / "manifest.csv")
    table["consent"] = np.where(table.subject == NAME, "withdrawn", "given")
    table["session"] = 1 + ((table.subject == NAME) | (table.yaw == 30))
    table.to_csv(manifest, index=False)
    dfr.extract(manifest, own_run)
    assert dfr.forget(own_run, where=where).people == people
    Image.new("RGB", (8, 8)).save(photos / "new.png")
    pd.concat([table, table[5:6].assign(path="new.png")]).to_csv(manifest, index=False)
    assert ("new.png" in dfr.extract(manifest, own_run).path.values) == (not people)


def test_all_that_was_made_of_a_store_is_found_wherever_it_lies(own_run, tmp_path):
    store = (own_run / "signatures.zarr").rename(tmp_path / "faces.zarr")
    shutil.rmtree(own_run)
    dfr.evaluate(store, out=tmp_path, by="subject")
    dfr.evaluate(store, out=tmp_path / "far/report", by="subject", fmr=0.1)
    dfr.audit(store, out=tmp_path / "far/audit")
    dfr.match(store, out=tmp_path / "far/m.zarr", where=f"subject != {NAME}")
    dfr.from_embeddings(np.eye(30), out=tmp_path / "far/imported.zarr", poses=store)
    dfr.evaluate([store, tmp_path / "far/imported.zarr"], out=tmp_path / "far/paper", by="subject")
    (table,) = dfr.export("table", store, tmp_path / "far/table.csv")
    (nameless,) = dfr.export("scores", store, tmp_path / "far/scores.txt", format="bob")

    erasure = dfr.forget(store, subject=NAME)
    assert table in erasure.outputs and nameless in erasure.out_of_reach
    assert not is_named_in(tmp_path)
    report = json.loads((tmp_path / "far/report/report.json").read_text())
    assert (report["images"], report["options"]["fmr"]) == (25, 0.1)


@pytest.mark.parametrize("stale", [False, True])
def test_a_report_beside_the_store_is_found_without_the_list(own_run, tmp_path, stale):
    store = (own_run / "signatures.zarr").rename(tmp_path / "faces.zarr")
    shutil.rmtree(own_run)
    dfr.evaluate(store, out=tmp_path / "report", by="subject")
    shutil.rmtree(tmp_path / ".faces.zarr.dfr.derived")
    if stale:  # as 0.3.0 wrote it, before the store changed
        (tmp_path / "report/trials/request.json").unlink()
        report = tmp_path / "report/report.json"
        report.write_text(report.read_text().replace(dfr.open(store).state, "earlier"))
    dfr.forget(store, subject=NAME)
    assert not is_named_in(tmp_path)


def test_another_run_is_erased_only_if_it_is_named(own_run, tmp_path):
    dfr.evaluate(own_run, out=own_run, by="subject")
    dfr.evaluate(own_run, out=tmp_path / "far/report", by="subject")
    second, third = (shutil.copytree(own_run, tmp_path / name) for name in ("second", "third"))
    before = files_of(own_run), files_of(tmp_path / "far")
    dfr.forget(second, subject=NAME, also=third)
    assert not is_named_in(second) and not is_named_in(third)
    assert dfr.info(third).facts["statuses"] == {"ok": 25, "erased": 5}
    assert (files_of(own_run), files_of(tmp_path / "far")) == before


def test_someone_who_was_pruned_is_erased_from_older_outputs(own_run, photos):
    dfr.extract(photos, own_run)
    dfr.audit(own_run, out=own_run / "audit")
    shutil.rmtree(photos / NAME)
    dfr.extract(photos, own_run, prune=True)
    assert is_named_in(own_run / "audit")
    assert dfr.forget(own_run, subject=NAME).rows == []
    assert not is_named_in(own_run)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_the_curators_decisions_lose_the_name_and_keep_the_rest(own_run, photos, encoding):
    (photos / NAME).rename(photos / "Zoë")
    dfr.extract(photos, own_run)
    dfr.audit(own_run, out=own_run / "audit")
    kept = "path,decision,new_subject,reason\r\nsynthetic-001/00_yaw-30.jpg,drop,,café\r\n"
    lost = "Zoë/00_yaw-30.jpg,drop,,\r\nsynthetic-003/00_yaw-30.jpg,relabel,Zoë,\r\n"
    lost += "synthetic-004/00_yaw-30.jpg,keep,,not zoë\r\n"
    (file := own_run / "audit/decisions.csv").write_bytes((kept + lost).encode(encoding))
    dfr.forget(own_run, subject="Zoë")
    assert (left := file.read_bytes().decode(encoding)).startswith(kept)
    assert "zo" not in left.lower() and not is_named_in(own_run, "Zoë")


def test_a_former_name_goes_from_a_cleaned_store_and_stays_away(own_run, photos, tmp_path):
    misfiled = f"{NAME}/00_yaw-30.jpg"
    (tmp_path / "d.csv").write_text(f"path,decision,new_subject\n{misfiled},relabel,synthetic-001\n")
    dfr.extract(photos, own_run)
    dfr.export("manifest", own_run, photos / "clean.csv", decisions=tmp_path / "d.csv")
    dfr.extract(photos / "clean.csv", own_run)
    assert dfr.forget(own_run, subject=NAME).renamed == [misfiled]
    for _ in range(2):
        assert not is_named_in(own_run)
        store = dfr.extract(photos / "clean.csv", own_run)
        assert (store.subject.values[5], store.status.values[5]) == ("synthetic-001", 1)

    (photos / misfiled).rename(photos / "moved.jpg")
    (photos / "clean.csv").write_text((photos / "clean.csv").read_text().replace(misfiled, "moved.jpg"))
    assert dfr.extract(photos / "clean.csv", own_run).path.values[5] == "moved.jpg"
    assert not is_named_in(own_run)


@pytest.mark.parametrize("vectors", [None, np.eye(30)], ids=["relabelled", "vectors"])
def test_an_old_manifest_brings_no_one_into_an_imported_store(own_run, rendered, tmp_path, vectors):
    dfr.forget(own_run, subject=NAME, path="synthetic-001/00_yaw-30.jpg")
    arguments = {"embeddings": own_run} if vectors is None else {"embeddings": vectors, "poses": own_run}
    imported = dfr.from_embeddings(manifest=rendered, out=tmp_path / "imported.zarr", **arguments)
    assert dfr.info(imported).facts["statuses"] == {"ok": 24, "erased": 6}
    assert not is_named_in(tmp_path) and not is_named_in(tmp_path, "001/00_yaw")


@pytest.mark.parametrize("step", ["render_report", "saved.write_files"])
def test_an_evaluation_that_overlaps_an_erasure_leaves_no_name(own_run, tmp_path, monkeypatch, step):
    def after_an_erasure(*arguments, **options):
        monkeypatch.undo()
        dfr.forget(own_run, subject=NAME)
        return original(*arguments, **options)

    original = evaluate.render_report if step == "render_report" else evaluate.saved.write_files
    monkeypatch.setattr(f"dfr.verbs.evaluate.{step}", after_an_erasure)
    with pytest.raises(DfrError, match="rewritten"):
        dfr.evaluate(own_run, out=tmp_path / "report", by="subject")
    assert not is_named_in(tmp_path)


def test_an_output_that_cannot_be_cleaned_fails_the_erasure(own_run, cli):
    dfr.audit(own_run, out=own_run / "audit")
    with writer_lock(str(own_run / "audit")):
        assert "audit may still hold" in cli("forget", own_run, "--subject", NAME, status=1).err
    assert not is_named_in(own_run / "signatures.zarr")
    cli("forget", own_run, "--subject", NAME)
    assert not is_named_in(own_run)


def test_look_alikes_are_listed_with_the_command_that_erases_them(tmp_path, cli):
    photos = tmp_path / "the photos"
    for person in sorted(dataset("cfp/Data/Images").iterdir())[:12]:
        shutil.copytree(
            person / "frontal", photos / f"p{person.name}", ignore=shutil.ignore_patterns("0[6-9]*")
        )
    (photos / "p001/01.jpg").rename(photos / "p002/misfiled.jpg")
    Image.open(photos / "p001/02.jpg").reduce(2).save(photos / "p003/small copy.jpg")
    dfr.extract(photos, tmp_path / "s.zarr")
    erasure = dfr.forget(tmp_path / "s.zarr", subject="p001")
    assert {alike.path for alike in erasure.look_alikes} == {"p002/misfiled.jpg", "p003/small copy.jpg"}
    assert erasure.command in repr(erasure)
    assert "Erased 2 images" in cli(*shlex.split(erasure.command)[1:]).out


def test_a_photo_that_only_a_cleaned_store_files_under_the_name_goes_from_both(own_run, rendered, tmp_path):
    table = pd.read_csv(rendered).assign(path=lambda own: f"{rendered.parent}/" + own.path)
    table.loc[3, "subject"] = "Kit"
    dfr.from_embeddings(own_run, table, out=tmp_path / "clean.zarr")
    assert dfr.forget(own_run, subject="Kit").rows == [3]
    assert dfr.open(tmp_path / "clean.zarr").status[3] == dfr.open(own_run).status[3] == 11
