"""Search and One pair say what the verdict is, and nothing that contradicts it."""

from dashboard_support import main
from PIL import Image
from playwright.sync_api import expect


def test_an_unknown_face_has_no_match_and_survives_going_back(page, runs, tmp_path):
    from dfr.geometry.studio import Studio

    studio = Studio(1234)
    Image.fromarray(studio.photo(studio.person(), 0)[0]).save(tmp_path / "stranger.png")
    page.goto("/search?run=main")
    page.locator("input[type=file]").set_input_files(tmp_path / "stranger.png")
    for _ in range(2):
        expect(main(page).locator("h3")).to_have_text("Face 1 of 1: unknown")
        expect(main(page)).to_contain_text("and a name needs")
        expect(main(page)).to_contain_text("1. Undecided")
        expect(main(page)).not_to_contain_text(". Match")
        page.get_by_role("link", name="Open", exact=True).first.click()
        expect(main(page)).to_contain_text("Lifted texture")
        page.go_back()
    page.get_by_role("button", name="Remove the last photo").click()
    expect(main(page).locator("h3")).to_have_count(0)


def test_a_pair_without_a_score_is_undecided(page):
    page.goto("/pair?run=main&probe=30&reference=2")
    expect(main(page).locator(".figures")).to_contain_text("VerdictUndecided")
    expect(main(page)).to_contain_text("An image has no face to compare.")


def test_a_pair_that_loses_to_a_rival_shows_the_rival(page):
    page.goto("/pair?run=main&probe=2&reference=1&rival=32")
    expect(main(page).locator(".figures")).to_contain_text("Seen in both photos")
    expect(main(page).get_by_role("note")).to_contain_text("Another person scores higher")
    expect(main(page)).to_contain_text("Best other person")
