"""Every page, driven in Chromium."""

import re

import pandas as pd
import pytest
from dashboard_support import choose, click_mark, download, figure, main, settle, tls_proxy
from playwright.sync_api import expect

import dfr


def test_overview_shows_failures_with_names_as_typed(page, runs):
    page.goto("/?run=main")
    expect(figure(page, "Images")).to_have_text("33")
    expect(figure(page, "Rank-1")).to_contain_text(f"{dfr.evaluate(runs / 'main').metrics['rank1']:.1%}")
    expect(main(page)).to_contain_text("Synthetic: these are rendered people")
    expect(main(page).locator(".heatmaplayer text")).to_have_text(["6", "6", "8", "6", "6", "1"])
    choose(page, "Photos that failed", "not an image (1)")
    expect(main(page).locator("figure")).to_contain_text("<b>notes.jpg")
    expect(page).to_have_url(re.compile("cause=not_an_image"))


def test_three_clicks_lead_from_a_drop_in_accuracy_to_the_face_regions(page):
    page.goto("/?run=main")
    expect(figure(page, "Images")).to_be_visible()

    page.get_by_role("link", name="Accuracy per pose").click()
    bar = main(page).locator(".barlayer .trace").first.locator(".point").last
    expect(bar).to_have_text("(0.0%)n=1")

    click_mark(page, bar.locator("path"), then="yaw=60")
    expect(main(page)).to_contain_text("1 error at yaw 60°")
    cards = main(page).locator("figure")
    expect(cards).to_contain_text(["Probe=1+1copy.jpg", "Own person=1+1", "Best other person![x](y)"])
    shared = page.url
    errors = pd.read_csv(download(page, page.locator(".st-key-download-errors-csv button")))
    assert errors[["probe_path", "probe_subject"]].to_numpy().tolist() == [["copy.jpg", "'=1+1"]]

    page.get_by_role("link", name="Why the other").click()
    expect(page).to_have_url(re.compile(r"/pair\?.*probe=32&reference=2"))
    expect(figure(page, "Labels")).to_have_text("Different people")
    expect(main(page).locator("figure b")).to_have_text(
        ["Probe", "Reference", "Probe, lifted", "Reference, lifted"]
    )
    expect(main(page)).to_contain_text("Blue patches add to the score")

    page.goto(shared)
    expect(main(page)).to_contain_text("1 error at yaw 60°")


def test_accuracy_takes_other_bins_and_a_heatmaps_cell(page):
    page.goto("/accuracy?run=main&yaw_edges=-40,0,70&metric=frr")
    expect(main(page).locator(".barlayer text")).to_contain_text(["n=12", "n=14"])
    click_mark(
        page, page.locator(".js-plotly-plot").nth(1).locator(".scatterlayer .point").last, then="pitch=0"
    )
    expect(main(page)).to_contain_text(re.compile(r"errors? at yaw 35°, pitch 0°"))
    assert download(page, page.get_by_role("button", name="PDF").first).read_bytes().startswith(b"%PDF")
    assert b"<svg" in download(page, page.locator(".modebar-btn[data-title^=Download]").last).read_bytes()
    page.goto("/accuracy?run=main&metric=frr&threshold=99&yaw=15")
    page.get_by_role("link", name="Why this score").first.click()
    expect(figure(page, "Verdict")).to_have_text("Different people")
    page.goto("/accuracy?run=main&by=subject")
    expect(page.locator(".js-plotly-plot").first.locator(".xtick")).to_contain_text(
        ["![x](y)", "<b>", "=1+1"]
    )
    page.goto("/accuracy?run=main&yaw_edges=30,0")
    expect(main(page)).to_contain_text("rising angles")


def test_the_threshold_slider_moves_the_rates(page, runs):
    page.goto("/verification?run=main&fmr=0.1")
    expect(figure(page, "FMR")).to_have_text(f"{dfr.evaluate(runs / 'main', fmr=0.1).metrics['fmr']:.1%}")
    expect(main(page).locator("h3")).to_contain_text(["Scores", "ROC", "DET", "Cumulative match", "Open-set"])
    settle(page)
    page.get_by_role("slider").press("Home")
    expect(figure(page, "FMR")).to_have_text("100.0%")
    expect(figure(page, "FNMR")).to_have_text("0.0%")
    expect(page).to_have_url(re.compile("threshold="))
    expect(main(page).locator("table").first).to_contain_text("Your threshold")
    expect(page.get_by_placeholder("Set by hand to")).to_be_visible()
    choose(page, "Threshold for a false match rate of", "10%")
    expect(figure(page, "FMR")).to_have_text(f"{dfr.evaluate(runs / 'main', fmr=0.1).metrics['fmr']:.1%}")


def test_the_matrix_zooms_down_to_one_pair(page):
    page.goto("/matrix?run=main&order=pose")
    expect(main(page)).to_contain_text("31 × 31 of 31 faces")
    page.goto("/matrix?run=zoom")
    expect(main(page)).to_contain_text("120 × 120 of 120 faces")
    marks = page.locator(".scatterlayer .point")
    click_mark(page, marks.nth(25), then="size=20")
    expect(marks).to_have_count(20 * 20)
    click_mark(page, marks.nth(20 + 3), then=r"/pair\?.*probe=5&reference=6")
    expect(figure(page, "Labels")).to_have_text("Same person")
    page.go_back()
    expect(main(page)).to_contain_text("20 × 20 of 120 faces")
    page.goto(page.url.replace("run=zoom", "run=unlabelled"))
    expect(main(page)).to_contain_text("The window that this link names is not here")


def test_one_face_goes_through_every_stage(page):
    page.goto("/face?run=main&find=copy")
    page.get_by_role("link", name="Open").click()
    titles = ["Landmarks", "Lifted texture", "Occlusion mask", "Frontal view"]
    expect(main(page).locator("figure:has(img) b")).to_have_text(titles)
    head = main(page).locator("figure:not(:has(b)) img").first
    before = head.get_attribute("src")
    page.get_by_role("slider", name="Yaw").press("Home")
    expect(head).not_to_have_attribute("src", before)
    expect(page).to_have_url(re.compile("yaw=-90"))
    page.get_by_text("Turn with the mouse").click()
    expect(main(page).locator(".gl-container canvas").first).to_be_visible()
    expect(main(page).locator("figure")).to_contain_text(["![x](y)synthetic-001/02_yaw+00.jpg"])
    page.goto("/face?run=main&image=99")
    expect(main(page)).to_contain_text("There is no image 99")


def test_search_with_an_uploaded_photo(page, runs):
    page.goto("/search?run=main")
    upload = page.locator("input[type=file]")
    upload.set_input_files(runs.parent / "photos/synthetic-004/02_yaw+00.jpg")
    expect(main(page)).to_contain_text("Searched 31 faces")
    expect(main(page).locator("figure")).to_contain_text(["The face used", "synthetic-00402_yaw+00.jpg"])
    upload.set_input_files(runs.parent / "photos/notes.jpg")
    expect(main(page).get_by_role("note")).to_contain_text("not an image")


def test_runs_side_by_side(page, runs):
    page.goto("/runs?runs=main&runs=other")
    expected = dfr.evaluate({name: runs / name for name in ("main", "other")})
    expect(main(page).locator("tbody").first.locator("tr").last.locator("td")).to_have_text(
        expected.as_text().iloc[1].tolist()
    )
    expect(page.locator(".legendtext")).to_contain_text(["main", "other"])
    assert (
        download(page, page.get_by_role("button", name="LaTeX").first).read_text("utf-8")
        == expected.to_latex()
    )


@pytest.mark.parametrize("name", ["verification", "face"])
def test_a_narrow_window_cuts_no_table_and_no_link(page, name):
    page.set_viewport_size({"width": 900, "height": 1500})
    page.goto(f"/{name}?run=main")
    expect(main(page).locator(".table").first).to_be_visible()
    settle(page)
    boxes = main(page).locator(".table, [data-testid=stPageLink-NavLink] span")
    assert boxes.evaluate_all("all => all.filter(e => e.scrollWidth > e.clientWidth + 1).length") == 0


def test_clicks_on_the_audit_are_saved_beside_other_edits(page, runs):
    file, card = runs / "main/audit/decisions.csv", main(page).locator(".st-key-card-32")
    page.set_viewport_size({"width": 900, "height": 1500})
    page.goto("/audit?run=main&findings=duplicates")
    expect(card).to_contain_text("Decision: drop")
    expect(
        card.locator("figure:has(img)").filter(has_text=re.compile(r"\d+ × \d+, [\d.]+ kB"))
    ).to_have_count(2)
    expect(main(page)).to_contain_text("dfr export crops")
    with file.open("a") as edited:
        edited.write("synthetic-003/00_yaw-30.jpg,,drop,,my own words,,\n")
    settle(page)
    card.get_by_role("button", name="Keep").click()
    expect(card).to_contain_text("Decision: keep")
    settle(page)
    card.get_by_role("button", name="Relabel").click()
    page.get_by_label("New subject").fill("![x](y)")
    page.get_by_role("button", name="Save").click()
    expect(card).to_contain_text("Decision: relabel as ![x](y)")
    assert "copy.jpg,'=1+1,relabel,![x](y)" in file.read_text() and "my own words" in file.read_text()
    assert main(page).evaluate("element => element.scrollWidth <= element.clientWidth")


def test_clusters_show_their_faces(page):
    page.goto("/clusters?run=main")
    expect(figure(page, "Groups")).to_have_text("6")
    settle(page)
    page.get_by_role("link", name="Open").first.click()
    expect(main(page).get_by_role("heading", name="person-001: 6 images")).to_be_visible()
    expect(main(page).locator("figure:has(img)").filter(has_text="copy.jpg")).to_have_count(1)


@pytest.mark.parametrize(
    ("run", "visits"),
    [
        ("unlabelled", {"Accuracy per pose": "need two labelled people", "Similarity matrix": "30 × 30"}),
        ("unfinished", {"Overview": "unfinished: 20 of 30 images", "Verification": "10 images are pending"}),
        (
            "other",
            {"Overview": "The photos are not at", "One pair": "Cannot read", "Audit": "no finished audit"},
        ),
    ],
)
def test_an_incomplete_run_opens_and_says_what_is_absent(page, run, visits):
    page.goto(f"/search?run={run}")
    for name, words in visits.items():
        expect(page.get_by_test_id("stSelectbox").first).to_be_visible()
        settle(page)
        page.get_by_role("link", name=name).click()
        expect(main(page)).to_contain_text(words)


def test_the_report_draws_its_figures_without_a_network(browser, runs):
    page, requests = browser.new_page(offline=True), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((runs / "main/report.html").as_uri(), timeout=0)
    expect(page.locator(".barlayer text").first).to_contain_text("n=6")
    expect(page.locator(".plotly-graph-div:not(:has(.main-svg))")).to_have_count(0)
    expect(page.get_by_role("row").filter(has_text="notes.jpg")).to_contain_text("<b>")
    assert len(requests) == 1
    assert (
        page.locator(".modebar-btn[data-title^=Download]").count()
        == page.locator(".plotly-graph-div").count()
    )
    assert not page.locator(".modebar-btn[data-title^=Share]").count()


def test_a_login_opens_the_pages_behind_a_tls_proxy(browser, runs, monkeypatch, tmp_path):
    monkeypatch.setenv("DFR_DASHBOARD_PASSWORD", "a long pass phrase")
    with dfr.dashboard(runs / "main", port=0) as server, tls_proxy(server.url, tmp_path) as address:
        assert browser.new_context().request.get(server.url).status == 401
        login = {"username": "me", "password": "a long pass phrase"}
        page = browser.new_page(http_credentials=login, ignore_https_errors=True)
        page.goto(address, timeout=0)
        expect(figure(page, "Images")).to_have_text("33")
        with page.expect_download() as started:
            page.locator(".st-key-download-poses-csv button").click()
        # Chromium saves no file from a host whose certificate it does not trust.
        assert (
            started.value.url.startswith(address)
            and b"yaw,pitch" in page.request.get(started.value.url).body()
        )
        page.close()
