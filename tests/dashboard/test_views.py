"""That a page says what it shows, to whom, and that its URL keeps meaning the same."""

import re

import pandas as pd
from dashboard_support import choose, download, figure, main, settle
from playwright.sync_api import expect

import dfr


def test_the_printed_url_opens_the_dashboard_and_then_loses_its_token(browser, server):
    page = browser.new_page()
    assert page.request.get(server.address).status == 403
    page.goto(f"{server.url}&run=main", timeout=0)
    expect(figure(page, "Images")).to_have_text("33")
    assert page.url == f"{server.address}/?run=main"
    page.close()


def test_the_overview_of_a_finished_run_notices_a_new_job(page, runs):
    page.goto("/?run=erasable")
    expect(figure(page, "Rank-1")).to_be_visible()
    dfr.evaluate(runs / "erasable", "all-pairs", out=runs / "erasable")
    expect(main(page)).to_contain_text("protocol all-pairs")


def test_an_open_page_stops_showing_someone_who_is_erased(page, runs):
    page.goto("/face?run=erasable&image=17")
    expect(main(page)).to_contain_text("synthetic-004")
    with page.expect_download() as started:
        page.locator(".st-key-download-neighbours-csv button").click()
    assert b"synthetic-004" in started.value.path().read_bytes()
    dfr.forget(runs / "erasable", subject="synthetic-004")
    assert b"synthetic-004" not in page.request.get(started.value.url).body()
    expect(main(page)).not_to_contain_text("synthetic-004")
    expect(main(page).locator("img")).to_have_count(0)


def test_the_runs_condition_and_the_view_go_from_page_to_page(page, runs):
    said = "Selected 180 of 200 images where subject > p01"
    page.goto("/?run=door")
    expect(main(page)).to_contain_text(said)
    page.get_by_role("link", name="Accuracy per pose").click()
    choose(page, "Protocol", "all-pairs")
    choose(page, "Pose", "estimated")
    expect(main(page)).to_contain_text("Yaw (estimated)")
    rates = pd.read_csv(download(page, page.locator(".st-key-download-rates-csv button")))
    assert rates.dfr_selection.str.startswith(said).all()
    for name in ("Similarity matrix", "Verification"):
        settle(page)
        page.get_by_role("link", name=name).click()
        expect(main(page).locator("h1")).to_have_text(name)
        expect(main(page)).to_contain_text(said)
    expected = dfr.evaluate(runs / "door", "all-pairs", pose="estimated").metrics
    expect(figure(page, "FRR")).to_have_text(f"{expected['frr']:.1%}")
    page.goto("/runs?runs=door&runs=zoom")
    expect(main(page)).to_contain_text("Protocol door, 100 shared images")


def test_a_link_opens_the_same_photos_or_says_that_they_are_not_here(page):
    page.goto("/pair?run=main")
    settle(page)
    box = page.get_by_role("textbox", name="Probe")
    box.fill("/elsewhere/synthetic-004/02_yaw+00.jpg")
    box.press("Enter")
    expect(page).to_have_url(re.compile("probe=17&probe_id="))
    shared = page.url
    page.goto(shared.replace("probe=17", "probe=3"))  # as if the rows had shifted
    expect(box).to_have_value("17")
    page.goto(shared.replace("run=main", "run=zoom"))
    expect(main(page)).to_contain_text("The photo that this link names is not in this run")
    page.goto(shared.replace("run=main", "run=gone"))
    expect(main(page)).to_contain_text("This link is for the run 'gone'")


def test_a_large_run_scores_nothing_unasked(page):
    visits = {
        "Accuracy per pose": "Heatmap: yaw and pitch",
        "Verification": "Open-set search",
        "Quality": "Quality 0.25",
        "Similarity matrix": "A sample of",
        "One face": "These are among some images only",
        "One pair": "higher is more alike",
        "Search": "Every face of a group photo",
        "Runs side by side": "Score these runs",
        "Clusters": "have not been grouped",
        "Audit": "no finished audit",
    }
    page.goto("/?run=xl&pose=estimated")
    expect(figure(page, "Images")).to_have_text("50,010")
    expect(main(page).locator("figure")).to_have_count(6)  # one row of the failures
    for name, words in visits.items():
        settle(page)
        page.get_by_role("link", name=name).click()
        expect(main(page)).to_contain_text(words)
        if name == "Verification":
            expect(main(page)).to_contain_text("The gallery was chosen by the labelled pose")
