"""The usable range, paired differences, quality and video frames, in Chromium."""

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


def test_a_video_shows_each_rows_own_frame(page):
    page.goto("/pair?run=video&probe=0&reference=2")
    expect(main(page)).to_contain_text("Both are frames of one clip")
    cards = main(page).locator("figure:has(img)").filter(has_text="turn.mp4")
    expect(cards).to_contain_text(["#t=0.000", "#t=0.200"])
    assert len({card.get_attribute("src") for card in cards.locator("img").all()}) == 2
