"""Chromium and Firefox as the system installed them, set up to contact no host."""

import shutil
import socket
from contextlib import contextmanager

import pytest

PROGRAMS = {
    "chromium": ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"),
    "firefox": ("firefox-esr", "firefox"),
}
_CHROMIUM_OFF = ("gpu", "quic", "background-networking", "component-update", "sync")
_FIREFOX_OFF = (
    "app.normandy.enabled",
    "app.update.auto",
    "browser.newtabpage.enabled",
    "browser.region.update.enabled",
    "browser.safebrowsing.downloads.enabled",
    "browser.safebrowsing.malware.enabled",
    "browser.safebrowsing.phishing.enabled",
    "browser.search.update",
    "datareporting.healthreport.uploadEnabled",
    "datareporting.policy.dataSubmissionEnabled",
    "datareporting.usage.uploadEnabled",
    "dom.push.connection.enabled",
    "extensions.getAddons.cache.enabled",
    "extensions.systemAddon.update.enabled",
    "extensions.update.enabled",
    "media.gmp-manager.updateEnabled",
    "network.captive-portal-service.enabled",
    "network.connectivity-service.enabled",
    "network.proxy.allow_bypass",
    "network.proxy.failover_direct",
    "toolkit.telemetry.enabled",
    "toolkit.telemetry.unified",
)


def _firefox_settings(closed_port):
    """Any request that the switches miss goes to a proxy that is a closed port of our own."""
    settings = dict.fromkeys(_FIREFOX_OFF, False) | {"network.proxy.type": 1, "network.dns.disabled": True}
    for scheme in ("http", "ssl"):
        settings |= {f"network.proxy.{scheme}": "127.0.0.1", f"network.proxy.{scheme}_port": closed_port}
    return settings | {"app.update.disabledForTesting": True}


@contextmanager
def launched(name, downloads=None):
    """A tab of the browser, or else a skip. A new tab is slow, so tests share this one."""
    path = next(filter(None, map(shutil.which, PROGRAMS[name])), None)
    if path is None:
        pytest.skip(f"needs {' or '.join(PROGRAMS[name])} on PATH")
    playwright = pytest.importorskip("playwright.sync_api")
    with playwright.sync_playwright() as driver, socket.socket() as held:
        if name == "chromium":
            flags = ["--no-first-run", *(f"--disable-{feature}" for feature in _CHROMIUM_OFF)]
            browser = driver.chromium.launch(executable_path=path, args=flags, downloads_path=downloads)
            tab = browser.new_page(offline=True)
        else:
            held.bind(("127.0.0.1", 0))
            settings = _firefox_settings(held.getsockname()[1])
            # This channel speaks WebDriver BiDi, which needs no patched build.
            browser = driver.firefox.launch(
                channel="moz-firefox",
                executable_path=path,
                firefox_user_prefs=settings,
                downloads_path=downloads,
            )
            try:
                tab = browser.new_page()
            except playwright.Error as error:
                if "unknown command" not in error.message:
                    raise
                pytest.skip("this Playwright needs a newer Firefox; playwright 1.62 drives Firefox 153")
        tab.set_default_timeout(60_000)
        yield tab
        browser.close()


@contextmanager
def watched(tab):
    """Any error, request or dialog in the tab fails the test, bar the question before leaving."""
    faults = []

    def answer(dialog):
        faults.extend([dialog] * (dialog.type != "beforeunload"))
        dialog.accept()

    listeners = {
        "pageerror": lambda error: faults.append(error),
        "dialog": answer,
        "request": lambda request: request.url.startswith(("file:", "blob:")) or faults.append(request),
        "console": lambda message: message.type == "error" and faults.append(message.text),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)
    try:
        yield tab
    finally:
        tab.goto("about:blank")
        for event, listener in listeners.items():
            tab.remove_listener(event, listener)
    assert not faults


def downloaded(page, button, folder):
    """The file that a click brings. In Firefox, Playwright has no event for a file that a page makes."""
    if page.context.browser.browser_type.name == "chromium":
        with page.expect_download() as download:
            page.click(button)
        return download.value.path().read_bytes()
    page.click(button)
    for _ in range(100):
        if files := [file for file in folder.glob("*.csv") if file.stat().st_size]:
            return files[0].read_bytes()
        page.wait_for_timeout(200)
    pytest.fail("No file came.")


def with_charts(path, *sections):
    """The report's text. Charts are slow to draw, so all are hidden but those of these sections."""
    shown = "".join(f"#{name} .chart {{ display: block }}" for name in sections)
    return path.read_text(encoding="utf-8").replace("<style>", f"<style>.chart {{ display: none }}{shown}", 1)


@contextmanager
def opened(tab, path):
    """The watched tab, with the report and without its charts."""
    copy = path.parent.with_suffix(".html")
    copy.write_text(with_charts(path), encoding="utf-8")
    with watched(tab):
        tab.goto(copy.as_uri())
        tab.locator("#node-table tbody .link").first.wait_for()
        yield tab
