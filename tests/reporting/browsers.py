"""Chromium and Firefox as the system installed them, set up to contact no host."""

import shutil
import socket
from contextlib import contextmanager

import pytest

PROGRAMS = {
    "chromium": ("chromium", "chromium-browser", "google-chrome"),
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
def launched(name):
    """The browser, or else a skip."""
    path = next(filter(None, map(shutil.which, PROGRAMS[name])), None)
    if path is None:
        pytest.skip(f"needs {' or '.join(PROGRAMS[name])} on PATH")
    playwright = pytest.importorskip("playwright.sync_api")
    with playwright.sync_playwright() as driver, socket.socket() as held:
        if name == "chromium":
            flags = ["--no-first-run", *(f"--disable-{feature}" for feature in _CHROMIUM_OFF)]
            browser = driver.chromium.launch(executable_path=path, args=flags)
        else:
            held.bind(("127.0.0.1", 0))
            settings = _firefox_settings(held.getsockname()[1])
            # This channel speaks WebDriver BiDi, which needs no patched build.
            browser = driver.firefox.launch(
                channel="moz-firefox", executable_path=path, firefox_user_prefs=settings
            )
        yield browser
        browser.close()


@contextmanager
def watched(browser):
    """A tab in which any error, request or dialog fails the test, bar the question before leaving."""
    offline = browser.browser_type.name == "chromium"
    page, faults = browser.new_page(offline=offline or None), []
    page.set_default_timeout(60_000)

    def answer(dialog):
        faults.extend([dialog] * (dialog.type != "beforeunload"))
        dialog.accept()

    page.on("pageerror", faults.append)
    page.on("dialog", answer)
    page.on("request", lambda request: request.url.startswith(("file:", "blob:")) or faults.append(request))
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    yield page
    page.close()
    assert not faults


@contextmanager
def opened(browser, path, charts=()):
    """A watched tab with the report. Charts are slow to draw, so only these sections show theirs."""
    hidden = f"section:not({', '.join(f'#{name}' for name in charts) or 'body'}) .chart {{ display: none }}"
    with watched(browser) as page:
        page.add_init_script(f"""new MutationObserver((_, observer) => {{
            if (!document.head) return;
            document.head.append(Object.assign(document.createElement("style"), {{textContent: {hidden!r}}}));
            observer.disconnect();
        }}).observe(document, {{childList: true, subtree: true}})""")
        page.goto(path.as_uri())
        page.locator("#node-table tbody .link").first.wait_for()
        yield page
