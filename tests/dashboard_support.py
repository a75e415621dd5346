"""Ways to read and work the dashboard's pages in a browser."""

import re

from playwright.sync_api import expect


def main(page):
    return page.get_by_test_id("stMain")


def figure(page, label):
    """The value of one of the figures that head a page."""
    box = page.locator(".figures > div").filter(has=page.get_by_text(label, exact=True))
    return box.locator("b")


def settle(page):
    expect(page.locator("[data-test-script-state=notRunning]")).to_have_count(1)
    expect(page.locator("[data-stale=true]")).to_have_count(0)


def click_mark(page, mark, then):
    """Click a mark of a chart. Plotly drops a click while it is still laying out, so this tries again."""
    for attempts_left in reversed(range(5)):
        settle(page)
        if re.search(then, page.url):
            return
        mark.hover(force=True)
        mark.click(force=True)
        try:
            return expect(page).to_have_url(re.compile(then), timeout=8000)
        except AssertionError:
            if not attempts_left:
                raise


def choose(page, label, option):
    settle(page)
    page.get_by_test_id("stSelectbox").filter(has=page.get_by_text(label, exact=True)).get_by_role(
        "combobox"
    ).click()
    page.get_by_role("option", name=option, exact=True).click()


def download(page, button):
    settle(page)
    with page.expect_download() as started:
        button.click()
    return started.value.path()
