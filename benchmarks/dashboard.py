"""Time every dashboard page in Chromium on a large store, and watch the server's memory.

    python benchmarks/dashboard.py FOLDER [--images 1000000] [--people 2000]

The store has the default pipeline's shape and calibration, and distinct random signatures. Its rows
cycle through rendered photos. FOLDER is made on the first call (3 GB for a million) and reused until
the pipeline changes.
"""

import argparse
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
from playwright.sync_api import Page, sync_playwright

import dfr
from dfr.matching.scoring import Patches
from dfr.pipeline.loading import load_pipeline
from dfr.status import Status
from dfr.store.arrays import write_store
from dfr.store.reading import Store

CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu-compositing",
    "--disable-quic",
    "--disable-sync",
]
DRAWN = """() => document.querySelector("[data-test-script-state=notRunning]")
    && !document.querySelector("[data-testid=stPlotlyChart]:not(:has(.main-svg))")"""


class Lazy:
    """An array whose slices are made when they are asked for."""

    def __init__(self, length: int, make: Callable[[np.ndarray], np.ndarray]) -> None:
        self._length, self._make = length, make

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, rows: slice) -> np.ndarray:
        return self._make(np.arange(*rows.indices(self._length)))


def build(folder: Path, images: int, people: int) -> None:
    dfr.demo(folder / "demo")
    demo, rng = Store(folder / "demo"), np.random.default_rng(0)
    like = np.resize(np.flatnonzero(demo.status == Status.OK), images)
    person = np.arange(images) * people // images
    table = demo.table(["path", "content_hash", "yaw", "pitch", "roll", "label_yaw", "synthetic"]).iloc[like]
    table = table.assign(
        subject=np.char.add("person-", person.astype(str)),
        yaw=table["yaw"] + rng.normal(0, 3, images),
        pitch=rng.normal(0, 12, images),
        status=np.where(rng.random(images) < 0.01, Status.NO_FACE, Status.OK),
    )
    likeness = (0.7 - 0.6 * np.abs(table["label_yaw"].to_numpy()) / 90).astype(np.float32)

    def cycled(name: str) -> Lazy:
        values = demo.read(name)
        return Lazy(images, lambda rows: values[like[rows]])

    def vectors(shape: tuple[int, int]) -> Lazy:
        own = rng.integers(-63, 64, (people, *shape), np.int8)

        def make(rows: np.ndarray) -> np.ndarray:
            noise = rng.integers(-64, 64, (len(rows), *shape), np.int8)
            return noise + (own[person[rows]] * likeness[rows, None, None]).astype(np.int8)

        return Lazy(images, make)

    signatures = {
        part.name: Patches(vectors((part.patches, part.length)), cycled(f"signature_{part.name}_weight"))
        for part in demo.scoring.parts
    }
    write_store(
        folder / "run/signatures.zarr",
        table,
        signatures,
        scoring=demo.scoring,
        fingerprint=demo.attrs["fingerprint"],
        pipeline=demo.attrs["pipeline"],
        source=folder / "demo/photos",
        faces={
            name: cycled(name) for name in ("box", "landmarks", "camera_parameters", "shape_coefficients")
        },
    )


def tour(page: Page, address: str, photo: Path, measure: Callable[..., None]) -> None:
    def follow(name: str) -> Callable[[], None]:
        return page.get_by_role("link", name=name).first.click

    def mark(selector: str, number: int) -> Callable[[], None]:
        return lambda: page.locator(selector).nth(number).click(force=True)

    def pick(label: str, option: str) -> Callable[[], None]:
        page.get_by_test_id("stSelectbox").filter(has=page.get_by_text(label, exact=True)).get_by_role(
            "combobox"
        ).click()
        return page.get_by_role("option", name=option, exact=True).click

    measure("first page", lambda: page.goto(address), "figure img")
    measure("accuracy per pose", follow("Accuracy per pose"), ".barlayer .point")
    measure("a bin's errors", mark(".barlayer .point path", 1), "figure img")
    measure("one pair", follow("Why this score"), "text=Probe, lifted")
    measure("one face", follow("Open the probe"), "text=Nearest neighbours")
    head = page.locator("figure:not(:has(b)) img").first.get_attribute("src")
    turned = f"[data-testid=stColumn]:has([role=slider], [type=range]) img:not([src='{head}'])"
    measure("the head, turned", lambda: page.get_by_role("slider", name="Yaw").press("Home"), turned)
    measure("the head, in WebGL", page.get_by_text("Turn with the mouse").click, ".gl-container canvas")
    measure("verification", follow("Verification"), "text=Open-set search")
    measure("another threshold", lambda: page.get_by_role("slider").press("Home"), "text=100.0%")
    measure("matrix", follow("Similarity matrix"), ".heatmaplayer image")
    measure("matrix, zoomed", mark(".scatterlayer .point", 270), "button:has-text('Zoom out'):enabled")
    measure("matrix by pose", pick("Ordered by", "pose"), "button:has-text('Zoom out'):disabled")
    follow("Accuracy per pose")()
    wait_until_drawn(page, "text=Heatmap: probe")
    measure("accuracy by estimated pose", pick("Pose", "estimated"), "text=Yaw (estimated)")
    measure("false matches per pose", pick("Metric", "FMR"), ".ytitle:has-text('FMR')")
    measure("EER per pose", pick("Metric", "EER"), ".ytitle:has-text('EER')")
    measure("EER by yaw and pitch", page.get_by_text("Heatmap: yaw and pitch").click, ".heatmaplayer image")
    measure("search page", follow("Search"), "text=Every face")
    measure("search", lambda: page.locator("input[type=file]").set_input_files(photo), "text=Searched")


def cpu_seconds(processes: Iterable[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes if process.is_running())


@contextmanager
def browser_page() -> Iterator[Page]:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=CHROMIUM_FLAGS)
        page = browser.new_page(viewport={"width": 1440, "height": 1200})
        page.set_default_timeout(300_000)
        page.set_content("The browser's own start, and its fonts, are no part of a page's time.")
        page.screenshot()
        yield page


def wait_until_drawn(page: Page, shown: str) -> None:
    """Playwright's own waits slow down to a look every half second, which would count as the page's time."""
    deadline = time.monotonic() + 300
    while not page.locator(shown).first.is_visible():
        assert time.monotonic() < deadline, shown
        time.sleep(0.08)
    page.wait_for_function(DRAWN, polling=20)


def prepare(folder: Path, images: int, people: int) -> Path:
    run = folder / "run"
    if run.exists() and Store(run).attrs["fingerprint"] != load_pipeline().fingerprint:
        shutil.rmtree(run)
        shutil.rmtree(folder / "demo")
    if not run.exists():
        build(folder, images, people)
    if not (run / "report.json").exists():
        started = time.process_time()
        dfr.evaluate(run, out=run)
        print(f"evaluating: {time.process_time() - started:.0f} s of CPU")
    return run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--images", type=int, default=1_000_000)
    parser.add_argument("--people", type=int, default=2000)
    args = parser.parse_args()
    run = prepare(args.folder, args.images, args.people)
    photo = next((args.folder / "demo/photos").glob("*/06*.jpg"))
    print("| Step | Seconds | Server's CPU | Browser's CPU | Server, MB |\n|---|---|---|---|---|")
    started = time.perf_counter()
    with dfr.dashboard(run, port=0) as dashboard:
        ready, server = time.perf_counter() - started, psutil.Process(dashboard.process.pid)
        with browser_page() as page:  # reads Chromium from the disk, and shares no cache with the next
            page.goto(f"{dashboard.address}/_stcore/health")
        with browser_page() as page:

            def clocks() -> np.ndarray:
                chromium = [child for child in psutil.Process().children(True) if "chrom" in child.name()]
                return np.array([cpu_seconds([server]), cpu_seconds(chromium)])

            def measure(name: str, act: Callable[[], object], shown: str) -> None:
                before, started = clocks(), time.perf_counter()
                act()
                wait_until_drawn(page, shown)
                taken = time.perf_counter() - started
                seconds = " | ".join(f"{value:.2f}" for value in (taken, *clocks() - before))
                print(f"| {name} | {seconds} | {server.memory_info().rss / 1e6:.0f} |", flush=True)
                time.sleep(1)

            print(f"| starting the server | {ready:.2f} | {cpu_seconds([server]):.2f} | | |")
            tour(page, dashboard.url, photo, measure)
            if (status := Path(f"/proc/{server.pid}/status")).exists():
                peak = int(status.read_text().split("VmHWM:")[1].split()[0]) * 1024
                print(f"| peak memory | | | | {peak / 1e6:.0f} |")
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "dfr", "search", run, photo], check=True, capture_output=True)
    print(f"| `dfr search`, a whole command | {time.perf_counter() - started:.2f} | | | |")


if __name__ == "__main__":
    main()
