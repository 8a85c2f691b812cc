"""A report used as a pathologist would use it, in Chromium. CELLMOSAIC_BINARY names the command."""

import os
import subprocess
from types import SimpleNamespace
from xml.etree import ElementTree

import anndata
import matplotlib
import numpy as np
import pandas as pd
import pytest
from browser import LAPTOP, PHONE, check, chromium, load
from PIL import Image
from playwright.sync_api import expect

matplotlib.use("agg")
TYPES = ["Tumour", "</script><img src=x>", "Müller, glia"]
TITLE = "<b>Tonsil</b> & co"
SIDE, PITCH = 16, 200.0
COLOUR_AT = """([canvas, x, y]) => {
    const box = canvas.getBoundingClientRect(), ratio = canvas.width / box.width;
    const copy = new OffscreenCanvas(1, 1).getContext("2d");
    copy.drawImage(canvas, -Math.round((x - box.left) * ratio), -Math.round((y - box.top) * ratio));
    return [...copy.getImageData(0, 0, 1, 1).data];
}"""


def cellmosaic(*arguments):
    subprocess.run([os.environ["CELLMOSAIC_BINARY"], "--quiet", *map(str, arguments)], check=True)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A Visium slide whose tumour grows towards the top left, where its image is green."""
    folder, random = tmp_path_factory.mktemp("study"), np.random.default_rng(1)
    rows, columns = np.divmod(np.arange(SIDE * SIDE), SIDE)
    obs = pd.DataFrame(
        {"array_row": rows, "array_col": 2 * columns + rows % 2}, index=[f"s{n}-1" for n in range(SIDE**2)]
    )
    places = 500 + PITCH * np.c_[obs.array_col / 2, rows * np.sqrt(0.75)]
    obs["region"] = np.where((rows < SIDE / 2) & (columns < SIDE / 2), "core", "edge")
    weights = np.c_[np.exp(-(rows + columns) / 6) * 6, columns / SIDE, rows / SIDE] + 0.05
    signatures = random.gamma(2, 1, (90, 3)) * (1 + 15 * np.repeat(np.eye(3), 30, axis=0))
    spots = anndata.AnnData(random.poisson(3 * weights / weights.sum(axis=1, keepdims=True) @ signatures.T), obs=obs)
    spots.var_names = [f"gene{n}" for n in range(90)]
    spots.obsm["spatial"] = places
    image = np.tile(np.float32([0.9, 0.3, 0.7]), (400, 420, 1))
    image[:180, :200] = [0.1, 0.8, 0.1]
    factors = {"tissue_lowres_scalef": 0.1, "spot_diameter_fullres": 130.0}
    spots.uns["spatial"] = {"library": {"images": {"lowres": image}, "scalefactors": factors}, "is_single": True}
    spots.write_h5ad(folder / "spots.h5ad")
    pd.DataFrame(signatures, index=spots.var_names, columns=TYPES).to_csv(folder / "types.csv")
    result = folder / "result"
    cellmosaic(
        "deconvolve", folder / "spots.h5ad", "--signatures", folder / "types.csv", "--title", TITLE, "--out", result
    )
    tables = {name: pd.read_csv(result / f"{name}.csv", index_col=0) for name in ("proportions", "lower", "upper")}
    places = pd.DataFrame(places, index=obs.index)
    return SimpleNamespace(result=result, report=result / "report.html", obs=obs, places=places, **tables)


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def visit(browser):
    faults, pages = [], []

    def open_page(report, device=LAPTOP, **more):
        pages.append(load(browser, report, faults, **device, **more))
        return pages[-1]

    yield open_page
    for page in pages:
        page.close()
    assert not faults


def settle(page):
    page.evaluate("() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")


def locate(page, *spots):
    """Where each spot is on the screen, by the ring that finding it draws. None is chosen afterwards."""
    places = []
    for spot in spots:
        page.fill("[name=find]", spot)
        page.press("[name=find]", "Enter")
        page.locator(".view").first.scroll_into_view_if_needed()
        box = page.locator(".ring").first.bounding_box()
        places.append((box["x"] + box["width"] / 2, box["y"] + box["height"] / 2))
    page.locator(".view").first.press("Escape")
    return np.array(places)


def colour_at(page, place, canvas=1):
    return page.evaluate(COLOUR_AT, [page.locator(".view canvas").nth(canvas).element_handle(), *map(float, place)])


def named(page):
    return page.inner_text(".readout b")


def assert_readout(page, study, spot):
    assert named(page) == spot
    rows = [row.split("\t") for row in page.locator(".readout table").first.locator("tr").all_inner_texts()[1:]]
    assert {row[0] for row in rows} >= set(study.proportions.columns[study.proportions.loc[spot] > 0.006])
    for name, share, interval in rows:
        shown = [float(text.strip("%")) for text in (share, *interval.split(" to "))]
        stored = [100 * table.loc[spot, name] for table in (study.proportions, study.lower, study.upper)]
        assert shown == pytest.approx(stored, abs=0.056)
    assert page.locator(".readout div").evaluate("box => box.scrollWidth <= box.clientWidth")
    assert f"region\t{study.obs.region[spot]}" in page.inner_text(".readout")


def test_the_page_is_clean_and_legible_on_a_laptop_and_a_phone(browser, study):
    assert check(browser, study.report) == []


def test_it_opens_with_the_verdict_and_reads_without_its_script(visit, study):
    page = visit(study.report, java_script_enabled=False)
    assert page.inner_text("h1") == TITLE
    expect(page.locator("main > :first-child")).to_contain_text("256 spots were fitted by the method auto with 3 cell")
    expect(page.locator(".verdict")).to_be_in_viewport(ratio=1)
    expect(page.locator("#explorer")).to_be_hidden()
    assert page.locator("img").count() == 0
    for name in TYPES:
        card = page.locator(".gallery figure", has=page.get_by_role("img", name=name, exact=True))
        assert f"{100 * study.proportions[name].mean():.1f}".removesuffix(".0") + "% on average" in card.inner_text()
        expect(card.locator("xpath=following-sibling::figure[1]")).to_contain_text(f"Markers of {name}")


def test_composition_is_grouped_with_its_numbers_visible(visit, study):
    table = visit(study.report).locator("details", has_text="By region").locator("tr")
    header, *rows = [row.split("\t") for row in table.all_inner_texts()]
    means = study.proportions.groupby(study.obs.region).mean()
    assert [row[:2] for row in rows] == [["core", "64"], ["edge", "192"]]
    for group, _, *shares in rows:
        assert [float(share.strip("%")) for share in shares] == pytest.approx(
            list(100 * means.loc[group, header[2:]]), abs=0.051
        )


def test_pointing_reads_the_spot_that_lies_there_on_the_tissue(visit, study):
    page, spots = visit(study.report), ["s0-1", "s15-1", "s100-1", "s240-1", "s255-1"]
    screen, slide = locate(page, *spots), study.places.loc[spots].to_numpy()
    scale = (screen[1, 0] - screen[0, 0]) / (slide[1, 0] - slide[0, 0])
    assert scale > 0 and np.abs(screen - screen[0] - scale * (slide - slide[0])).max() < 1
    for spot, place in zip(spots, screen):
        page.mouse.move(*place)
        assert_readout(page, study, spot)
        red, green, *_ = colour_at(page, place, canvas=0)
        assert (green > red) == (study.obs.region[spot] == "core")
    microns = float(page.inner_text(".ruler span").removesuffix(" µm"))
    assert page.locator(".ruler i").first.bounding_box()["width"] == pytest.approx(
        microns / 100 * PITCH * scale, rel=0.01
    )


def test_a_type_is_coloured_by_its_proportions_beside_its_markers(visit, study):
    page, spots = visit(study.report), list(study.obs.index[::23])
    places = locate(page, *spots)
    for name in TYPES:
        page.select_option("[name=layer]", label=name)
        assert page.locator(".pane figcaption b").all_inner_texts() == [name, f"Markers of {name}"]
        darkness = pd.Series([-sum(colour_at(page, place)) for place in places], index=spots)
        assert darkness.corr(study.proportions[name], method="spearman") > 0.97
    page.select_option("[name=layer]", label="region")
    colours = pd.Series([str(colour_at(page, place)) for place in places], index=spots)
    assert colours.nunique() == 2 and (colours.groupby(study.obs.region).nunique() == 1).all()
    page.select_option("[name=layer]", label="Fit score")
    assert page.locator(".key .ramp").first.is_visible()


def test_the_image_fades_and_the_map_zooms_and_pans(visit, study):
    page = visit(study.report)
    page.fill("[name=image]", "25")
    expect(page.locator(".view canvas").first).to_have_css("opacity", "0.25")
    before = locate(page, "s119-1", "s120-1")
    page.mouse.dblclick(*before[0])
    settle(page)
    page.mouse.move(*(before[0] + 2 * (before[1] - before[0])))
    assert named(page) == "s120-1"
    page.mouse.down()
    page.mouse.move(*(before[0] + [0, 40]), steps=3)
    page.mouse.up()
    settle(page)
    page.mouse.move(*(before[0] + [1, 40]))
    assert_readout(page, study, "s120-1")
    page.click("[name=whole]")
    settle(page)
    assert locate(page, "s120-1")[0, 0] == pytest.approx(before[1, 0], abs=0.5)


def test_a_tap_reads_a_spot_on_a_phone(visit, study):
    page = visit(study.report, PHONE)
    page.touchscreen.tap(*locate(page, "s37-1")[0])
    assert_readout(page, study, "s37-1")


def test_it_works_by_keyboard(visit, study):
    page = visit(study.report)

    def tab_to(selector):
        for _ in range(60):
            page.keyboard.press("Tab")
            if page.evaluate("(selector) => document.activeElement.matches(selector)", selector):
                return
        raise AssertionError(f"Tab does not reach {selector}")

    tab_to("[name=layer]")
    page.keyboard.press("ArrowDown")
    assert page.inner_text(".pane figcaption b") == study.proportions.mean().idxmax()
    tab_to(".view")
    page.keyboard.press("ArrowRight")
    first = named(page)
    page.keyboard.press("ArrowRight")
    assert_readout(page, study, named(page))
    assert list(study.places.loc[named(page)] - study.places.loc[first]) == [PITCH, 0]
    width = page.locator(".ring").first.bounding_box()["width"]
    page.keyboard.press("+")
    settle(page)
    assert page.locator(".ring").first.bounding_box()["width"] > 1.3 * width
    tab_to("[aria-label='Save as SVG']")
    with page.expect_download():
        page.keyboard.press("Enter")
    tab_to("[aria-label=Enlarge]")
    page.keyboard.press("Enter")
    expect(page.locator("dialog svg")).to_be_visible()
    page.keyboard.press("Escape")
    expect(page.locator("dialog")).to_have_count(0)


def test_enlarging_enlarges_and_back_closes(visit, study):
    page = visit(study.report)
    figure = page.locator("figure", has_text="The mixture in each spot")
    figure.get_by_label("Enlarge").click()
    assert (
        page.locator("dialog svg").bounding_box()["width"] > 1.2 * figure.locator("svg").first.bounding_box()["width"]
    )
    page.evaluate("history.back()")
    expect(page.locator("dialog")).to_have_count(0)
    assert page.inner_text("h1") == TITLE


def save(page, figure, kind, folder):
    with page.expect_download() as download:
        figure.get_by_label(f"Save as {kind}").click()
    download.value.save_as(folder / download.value.suggested_filename)
    return folder / download.value.suggested_filename


def test_saved_figures_are_those_of_the_command(visit, study, tmp_path):
    page = visit(study.report)

    def drawing(file):
        return [(node.tag, node.attrib, node.text) for node in ElementTree.parse(file).iter()][1:]

    for title, flag in [("Dominant type", "--dominant"), ("Overall", "--composition")]:
        figure = page.locator("figure:has(.plot)", has=page.locator("b", has_text=title)).first
        for kind in ("SVG", "PNG"):
            cellmosaic("plot", study.result, flag, "--out", tmp_path / f"command.{kind}")
        assert drawing(save(page, figure, "SVG", tmp_path)) == drawing(tmp_path / "command.SVG")
        pictures = [
            Image.open(file).convert("RGB") for file in (save(page, figure, "PNG", tmp_path), tmp_path / "command.PNG")
        ]
        assert pictures[0].size == pictures[1].size
        assert np.abs(np.subtract(*(np.asarray(picture.reduce(8), float) for picture in pictures))).mean() < 2

    page.select_option("[name=layer]", label="Tumour")
    texts = [text for *_, text in drawing(save(page, page.locator(".pane").first, "SVG", tmp_path)) if text]
    assert texts[0] == "Tumour" and texts[1].endswith("µm") and texts[2] == "0%"
    picture = Image.open(save(page, page.locator(".pane").first, "PNG", tmp_path)).convert("RGB")
    assert picture.width > 1000 and coloured(picture).mean() > 0.5


def coloured(picture):
    return np.ptp(np.asarray(picture), axis=2) > 20


@pytest.mark.parametrize(
    "reader", [["mutool", "draw", "-q", "-r", "96", "-o", "page-%02d.png"], ["pdftoppm", "-r", "96", "-png"]]
)
def test_every_map_shows_when_printed(visit, study, tmp_path, reader):
    """Squares, dots, and dots over an image: with the marks hidden, every map must look different."""
    cellmosaic("simulate", "--spots", 400, "--genes", 100, "--types", 3, "--out", tmp_path / "task")
    cellmosaic(
        "deconvolve",
        tmp_path / "task/spots.h5ad",
        "--signatures",
        tmp_path / "task/signatures.csv",
        "--out",
        tmp_path / "squares",
    )
    for report in (tmp_path / "squares/report.html", study.report):
        page, sheets = visit(report), []
        marks = ".plot svg:not(.narrow) g[transform^=scale]"
        one_map_a_sheet = f"header, main > :not(.figures), figure:not(:has({marks})) {{ display: none }}"
        page.add_style_tag(content=one_map_a_sheet + " .figures { display: block } figure { break-after: page }")
        for style in ("* {}", f"{marks} {{ visibility: hidden }}"):
            page.add_style_tag(content=style)
            page.pdf(path=tmp_path / "report.pdf")
            subprocess.run([*reader, "report.pdf", *["page"] * (reader[0] == "pdftoppm")], cwd=tmp_path, check=True)
            files = sorted(tmp_path.glob("page-*.png"))
            sheets.append([np.asarray(Image.open(file).convert("RGB"), int) for file in files])
            for file in files:
                file.unlink()
        painted = [(np.abs(shown - hidden).max(axis=2) > 20).sum() for shown, hidden in zip(*sheets)]
        assert sum(pixels > 10_000 for pixels in painted) == page.locator(f"figure:has({marks})").count() > 8


def test_scanpy_and_squidpy_plot_the_result_as_it_is(study):
    import scanpy
    import squidpy

    result = anndata.read_h5ad(study.result / "result.h5ad")
    for axes in (
        scanpy.pl.spatial(result, color="Tumour", show=False)[0],
        squidpy.pl.spatial_scatter(result, color="Tumour", return_ax=True),
    ):
        assert axes.images[0].get_array().shape == (400, 420, 3) and axes.yaxis_inverted()
        assert sorted(axes.collections[0].get_array()) == pytest.approx(sorted(study.proportions.Tumour), abs=1e-6)


def test_a_large_slide_is_read_in_squares(visit, tmp_path):
    cellmosaic(
        "simulate", "--spots", 160_000, "--genes", 200, "--types", 40, "--counts-per-spot", 20, "--out", tmp_path
    )
    cellmosaic(
        "deconvolve",
        tmp_path / "spots.h5ad",
        "--signatures",
        tmp_path / "signatures.csv",
        "--method",
        "nnls",
        "--out",
        tmp_path,
    )
    page = visit(tmp_path / "report.html")
    page.locator(".view").first.hover()
    assert page.inner_text(".readout p") == "The mean of this and 3 spots around it."
    result = anndata.read_h5ad(tmp_path / "result.h5ad")
    grid = result.obsm["spatial"] - result.obsm["spatial"].min(axis=0)
    squares = np.round(grid / np.unique(grid[:, 0])[1]) // 2
    means = result.to_df()[(squares == squares[result.obs_names.get_loc(named(page))]).all(axis=1)].mean()
    rows = [row.split("\t") for row in page.locator(".readout table").first.locator("tr").all_inner_texts()[1:]]
    assert sum(float(share.strip("%")) for _, share in rows) > 95
    for name, share in rows:
        assert float(share.strip("%")) == pytest.approx(100 * means[name.removesuffix(" (?)")], abs=0.76)
