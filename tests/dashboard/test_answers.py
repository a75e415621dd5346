"""The usable range, paired differences and quality, in Chromium."""

import pandas as pd
from dashboard_support import choose, download, main
from playwright.sync_api import expect

import dfr


def test_the_usable_range_heads_the_pages_and_follows_the_limit(page, runs):
    result = dfr.evaluate(runs / "door", fmr=0.1, absolute_yaw=True)
    page.goto("/?run=door")
    expect(page.locator(".answer b")).to_have_text(dfr.evaluate(runs / "door").usable_range.answer)
    page.goto("/accuracy?run=door&fmr=0.1&absolute=True&by=sex")
    expect(page.locator(".answer b")).to_have_text(result.usable_range.answer)
    choose(page, "Usable up to a false reject rate of", "20%")
    expect(page.locator(".answer b")).to_have_text(result.with_options(max_frr=0.2).usable_range.answer)
    expect(main(page).locator("table")).to_contain_text("FRR ratio")
    heatmap = download(page, page.locator(".st-key-download-yaw-by-pitch-pdf button"))
    assert heatmap.read_bytes().startswith(b"%PDF")


def test_runs_side_by_side_tests_their_differences(page):
    page.goto("/runs?runs=main&runs=other")
    page.get_by_text("Test the differences from the first run").click()
    expect(main(page)).to_contain_text("difference from main")
    table = pd.read_csv(download(page, page.locator(".st-key-download-differences-csv button")))
    assert table.iloc[-1][["yaw", "difference", "p_value"]].tolist() == ["all", 0, 1]


def test_quality_shows_error_against_discard_and_the_poorest_face(page, runs):
    page.goto("/quality?run=main")
    expect(main(page).locator("table")).to_contain_text("lowest quality kept")
    expect(main(page)).to_contain_text(f"Quality {float(dfr.open(runs / 'main').quality.min()):.2f}")
    page.goto("/quality?run=zoom")
    expect(main(page)).to_contain_text("which this run lacks")
