"""One server with runs of every kind, and Chromium."""

import shutil

import numpy as np
import pandas as pd
import pytest
from dashboard_support import PATIENCE_MS, chromium
from evaluation_support import make_store, people_table
from playwright.sync_api import expect
from video_support import frames_of, write_clip

import dfr
from dfr.status import Status
from dfr.store.arrays import write_store
from dfr.store.reading import Store


@pytest.fixture(scope="module")
def runs(rendered, tmp_path_factory):
    """In `main`, rows 30 and 31 are no photos, and row 32 is a copy of row 2 filed under `=1+1` at 60°."""
    folder = tmp_path_factory.mktemp("dashboard")
    photos = shutil.copytree(rendered.parent, folder / "photos")
    table = pd.read_csv(photos / "manifest.csv")
    table["subject"] = table.subject.replace({"synthetic-001": "![x](y)", "synthetic-002": "=1+1"})
    (photos / "empty.jpg").touch()
    (photos / "notes.jpg").write_text("not a photo")
    shutil.copy(photos / table.path[2], photos / "copy.jpg")
    for path, subject, yaw in (("empty.jpg", "<b>", 0), ("notes.jpg", "<b>", 0), ("copy.jpg", "=1+1", 60)):
        table.loc[len(table)] = path, subject, yaw, 0, 0, True
    table.to_csv(photos / "manifest.csv", index=False)
    folder /= "runs"
    dfr.run(photos / "manifest.csv", folder / "main")
    dfr.audit(folder / "main", out=folder / "main/audit")
    dfr.cluster(folder / "main", out=folder / "main/people.csv")

    main = Store(folder / "main")
    write_store(
        folder / "other/signatures.zarr",
        main.table(["path", "subject", "label_yaw", "yaw", "pitch", "status"]),
        main.signatures(),
        scoring=main.scoring,
        source=folder / "moved away",
    )
    make_store(folder / "zoom/signatures.zarr")
    make_store(folder / "unlabelled/signatures.zarr", people_table(3).assign(subject=""))
    table = people_table(20).assign(sex=lambda t: np.where(t.subject < "p08", "f", "m"))
    make_store(folder / "door/signatures.zarr", table, faceless=[0])
    (folder.parent / "door.toml").write_text("enrol = 'most-frontal'\nprobes = 'series == 2'")
    dfr.match(folder / "door", out=folder / "door/matches.zarr", where="subject > p01")
    dfr.evaluate(folder / "door", folder.parent / "door.toml", where="subject > p01", out=folder / "door")
    status = np.where(np.arange(30) < 20, Status.OK, Status.PENDING)
    make_store(folder / "unfinished/signatures.zarr", people_table(3).assign(status=status))
    large = people_table(5001).assign(quality=lambda t: 0.25 + t.index % 70 / 100)
    make_store(folder / "xl/signatures.zarr", large, faceless=range(100, 120))
    dfr.match(folder / "xl", out=folder / "xl/matches.zarr", limit=60)
    dfr.evaluate(folder / "xl", limit=60, out=folder / "xl")
    shutil.copytree(folder / "main", folder / "erasable")
    clip = write_clip(folder.parent / "turn.mp4", frames_of(rendered.parent, 1)[::2])
    dfr.extract(clip, folder / "video/signatures.zarr")
    return folder


@pytest.fixture(scope="module")
def server(runs):
    with dfr.dashboard(runs, port=0) as running:
        yield running


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def context(browser, server):
    context = browser.new_context(base_url=server.address, viewport={"width": 1440, "height": 1500})
    context.set_default_timeout(PATIENCE_MS)
    context.request.get(server.url)  # trades the token for a cookie
    return context


@pytest.fixture
def page(context, server):
    """Whatever a test does, the page must show no exception and ask for nothing from elsewhere."""
    page, requests, blocked = context.new_page(), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on(
        "console", lambda message: "Content Security Policy" in message.text and blocked.append(message.text)
    )
    yield page
    expect(page.locator("[data-test-script-state=running]")).to_have_count(0)
    assert not page.get_by_test_id("stException").count() and not blocked
    assert not [url for url in requests if not url.startswith((server.address, "data:", "blob:"))]
    assert not [url for url in requests if url.endswith("/y")]
    page.close()
