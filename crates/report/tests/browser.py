#!/usr/bin/env python3
"""Load pages from local files in headless Chromium; fail on any console error, request or text too small to read.

Needs Chromium on PATH (or named by CHROMIUM) and `pip install playwright`, but none of Playwright's own browsers.
"""

import argparse
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from playwright.sync_api import Browser, ConsoleMessage, Page, Route, sync_playwright

MOST_BYTES = 20_000_000
LAPTOP = {"viewport": {"width": 1280, "height": 800}}
PHONE = {"viewport": {"width": 390, "height": 844}, "has_touch": True, "is_mobile": True, "device_scale_factor": 3}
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
# A picture that fails to decode logs nothing, so each is decoded here. Text in a plot is as large as the plot is scaled.
INSPECT = """async (width) => {
    const faults = new Set();
    if (!document.querySelector("figure svg")) faults.add("the page has no plot");
    if (document.documentElement.scrollWidth > width) faults.add("the page is wider than the window");
    for (const image of document.querySelectorAll("image")) {
        const copy = Object.assign(new Image(), { src: image.href.baseVal });
        await copy.decode().catch(() => faults.add("a picture does not decode"));
    }
    for (const details of document.querySelectorAll("details")) details.open = true;
    const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    while (texts.nextNode()) {
        const holder = texts.currentNode.parentElement;
        if (!texts.currentNode.data.trim() || !holder.getClientRects().length) continue;
        const { a, b } = holder.getScreenCTM?.() ?? { a: 1, b: 0 };
        const size = parseFloat(getComputedStyle(holder).fontSize) * Math.hypot(a, b);
        if (size < 10) faults.add(`text of ${size.toFixed(1)} px in ${holder.closest("svg")?.ariaLabel ?? holder.tagName}`);
    }
    return [...faults];
}"""


@contextmanager
def chromium() -> Iterator[Browser]:
    path = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        raise SystemExit("Chromium is not on PATH; install it, or set CHROMIUM")
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    with sync_playwright() as playwright:
        # Chromium's sandbox cannot start as root, and stays on for everyone else.
        yield playwright.chromium.launch(executable_path=path, args=OFFLINE, chromium_sandbox=not is_root)


def load(browser: Browser, report: Path, faults: list[str], **device: Any) -> Page:
    """Open a page, and wait for its scripts. Errors and requests go to `faults` from then on."""
    address = report.resolve().as_uri()

    def on_console(message: ConsoleMessage) -> None:
        if message.type in ("error", "warning"):
            faults.append(f"console {message.type}: {message.text[:300]}")

    def on_request(route: Route) -> None:
        if route.request.url == address:
            route.continue_()
        else:
            faults.append(f"request for {route.request.url[:300]}")
            route.abort()

    page = browser.new_page(offline=True, **device)
    page.on("console", on_console)
    page.on("pageerror", lambda error: faults.append(f"script error: {error}"))
    page.route("**/*", on_request)
    page.set_default_timeout(60_000)
    page.goto(address)
    if device.get("java_script_enabled", True):
        page.wait_for_selector("#no-explorer", state="detached")
    return page


def check(browser: Browser, report: Path, screenshots: Path | None = None) -> list[str]:
    """Return what is wrong with one page, on a laptop or on a phone."""
    faults = [f"it is over {MOST_BYTES} bytes"] if report.stat().st_size > MOST_BYTES else []
    devices: dict[str, dict[str, Any]] = {"laptop": LAPTOP, "phone": PHONE}
    for name, device in devices.items():
        page = load(browser, report, faults, **device)
        faults.extend(f"on a {name}: {fault}" for fault in page.evaluate(INSPECT, device["viewport"]["width"]))
        if screenshots:
            file = screenshots / f"{report.resolve().parent.name}-{report.stem}-{name}.png"
            page.screenshot(path=file, full_page=True, scale="css")
        page.close()
    return faults


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reports", nargs="+", type=Path)
    parser.add_argument("--screenshots", type=Path, metavar="DIR", help="save pictures of each page here")
    arguments = parser.parse_args()
    with chromium() as browser:
        faults = [
            f"{report}: {fault}"
            for report in arguments.reports
            for fault in check(browser, report, arguments.screenshots)
        ]
    print(*faults, f"{len(arguments.reports)} pages have {len(faults)} faults", sep="\n", file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
