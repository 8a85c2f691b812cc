#!/usr/bin/env python3
"""Load reports from local files in headless Chromium; fail on any console error or request.

Needs Chromium on PATH (or named by CHROMIUM) and `pip install playwright`, but none of Playwright's own browsers.
"""

import argparse
import os
import shutil
import sys
import time
from pathlib import Path

from playwright.sync_api import Browser, ConsoleMessage, Route, sync_playwright

MOST_BYTES = 20_000_000
# Without these, Chromium calls its maker's servers whatever the page does.
OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]
# A picture that fails to decode logs nothing, so each is decoded here.
INSPECT = """async () => {
    const faults = [];
    if (document.scripts.length) faults.push("the page has a script");
    if (!document.querySelector("figure svg")) faults.push("the page has no plot");
    if (document.documentElement.scrollWidth > innerWidth) faults.push("the page is wider than the window");
    for (const image of document.querySelectorAll("image")) {
        const copy = Object.assign(new Image(), { src: image.href.baseVal });
        await copy.decode().catch(() => faults.push("a picture does not decode"));
    }
    return faults;
}"""


def check(browser: Browser, report: Path, screenshot: Path | None) -> list[str]:
    """Return what is wrong with one report."""
    address = report.resolve().as_uri()
    faults = [f"it is over {MOST_BYTES} bytes"] if report.stat().st_size > MOST_BYTES else []

    def on_console(message: ConsoleMessage) -> None:
        if message.type in ("error", "warning"):
            faults.append(f"console {message.type}: {message.text[:300]}")

    def on_request(route: Route) -> None:
        if route.request.url == address:
            route.continue_()
        else:
            faults.append(f"request for {route.request.url[:300]}")
            route.abort()

    page = browser.new_page(viewport={"width": 1280, "height": 900}, offline=True)
    page.on("console", on_console)
    page.on("pageerror", lambda error: faults.append(f"script error: {error}"))
    page.route("**/*", on_request)
    page.set_default_timeout(120_000)
    start = time.perf_counter()
    page.goto(address)
    print(f"{report}: {report.stat().st_size / 1e6:.1f} MB, loaded in {time.perf_counter() - start:.1f} s")
    faults.extend(page.evaluate(INSPECT))
    if screenshot:
        page.screenshot(path=screenshot, full_page=True)
    if not faults:
        plot = page.locator("figure label").first
        plot.click()
        if plot.evaluate("label => getComputedStyle(label).position") != "fixed":
            faults.append("a click does not enlarge a plot")
    page.close()
    return faults


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reports", nargs="+", type=Path)
    parser.add_argument("--screenshots", type=Path, metavar="DIR", help="save a picture of each page here")
    arguments = parser.parse_args()
    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        parser.error("Chromium is not on PATH; install it, or set CHROMIUM")
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    n_faults = 0
    with sync_playwright() as playwright:
        # Chromium's sandbox cannot start as root, and stays on for everyone else.
        browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE, chromium_sandbox=not is_root)
        for report in arguments.reports:
            name = f"{report.resolve().parent.name}-{report.stem}.png"
            for fault in check(browser, report, arguments.screenshots / name if arguments.screenshots else None):
                print(f"{report}: {fault}", file=sys.stderr)
                n_faults += 1
        browser.close()
    return 1 if n_faults else 0


if __name__ == "__main__":
    sys.exit(main())
