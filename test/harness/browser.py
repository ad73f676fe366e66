"""The pages in Chromium, with a dashboard login and nothing else."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, ConsoleMessage, Locator, Page, expect, sync_playwright

from harness.broker import Broker
from harness.wait import PATIENCE

MARKUP = "<img src=x onerror=window.hacked=1><script>window.hacked=1</script>"


def press(within: Page | Locator, name: str) -> None:
    within.get_by_role("button", name=name, exact=True).click()


def field(page: Page, name: str) -> Locator:
    return page.get_by_label(name, exact=True)


def expect_no_markup_ran(page: Page) -> None:
    expect(page.locator("img[src=x], body script")).to_have_count(0)
    assert page.evaluate("window.hacked") is None


@contextmanager
def chromium() -> Iterator[Browser]:
    expect.set_options(timeout=1000 * PATIENCE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@contextmanager
def logged_in(browser: Browser, broker: Broker) -> Iterator[Page]:
    """A tab whose addresses are relative to the plugin's API, as in `goto("ui#/runs")`. A script
    error or a breach of the content security policy fails the test."""
    faults: list[str] = []

    def note(message: ConsoleMessage) -> None:
        if "Content Security Policy" in message.text:
            faults.append(message.text)

    root = f"{broker.api.url}/"
    with browser.new_context(base_url=root) as context:
        context.add_cookies([{"name": "emqx_auth", "value": broker.log_in(), "url": root}])
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", note)
        yield page
    assert not faults, faults
