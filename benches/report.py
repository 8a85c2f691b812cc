"""Time a report in Chromium: opening it, changing the type and zooming. Usage: report.py PAGE"""

import statistics
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "crates/report/tests"))
from browser import LAPTOP, chromium, load

# From the event to the frame after the one that shows it.
TIME = """async ([name, value]) => {
    const control = document.querySelector(`[name=${name}]`), start = performance.now();
    if (value === null) control.click();
    else Object.assign(control, { value }).dispatchEvent(new Event("change"));
    await new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)));
    return performance.now() - start;
}"""


def main(report: Path) -> None:
    faults: list[str] = []
    with chromium() as browser:
        for _ in range(3):
            start = time.perf_counter()
            page = load(browser, report, faults, **LAPTOP)
            opened = time.perf_counter() - start
            page.locator(".view").first.hover()
            changes = [page.evaluate(TIME, ["layer", layer]) for layer in (1, 2, 3, 2, 1)]
            zooms = [page.evaluate(TIME, ["in", None]) for _ in range(3)]
            print(
                f"opened in {opened:.2f} s; a change of type takes {statistics.median(changes):.0f} ms "
                f"(at most {max(changes):.0f}), and a zoom {statistics.median(zooms):.0f} ms"
            )
            page.close()
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
