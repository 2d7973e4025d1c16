"""Widgets and progress bars in a real JupyterLab."""

import io
import re

import nbformat
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from mlekit.course.copies import find_notebook
from mlekit.widgets.snapshot import SNAPSHOT_NOTICE
from tools.discover import find_widget_classes
from tools.lab import BROWSER_PATH, TIMEOUT_SECONDS, VIEWPORT, launch_jupyterlab
from tools.refresh import update_outputs

pytestmark = [
    pytest.mark.browser,
    pytest.mark.skipif(not BROWSER_PATH, reason="No Chromium on PATH, and CHROMIUM is not set."),
]
expect.set_options(timeout=250 * TIMEOUT_SECONDS)
MAX_WIDGET_HEIGHT = 600  # pixels of notebook that JupyterLab shows on a small laptop's screen
WIDGET_CLASSES = {kind.__name__: kind for kind in find_widget_classes()}
SLOW = """
import time

class Slow(NewtonSteps):
    def last_step(self):
        time.sleep(0.5)
        return 30

Slow.controls = Slow.controls | {"iteration": Steps("iteration", 30, milliseconds=50)}
Slow()"""
LONG_WORK = """
import os, time
from mlekit import progress
os.environ.pop("TQDM_DISABLE", None)
progress.DISPLAY_DELAY_SECONDS = 0
for _ in progress.track_progress(range(10), "Working", status=lambda: "<ℓ = 1>"):
    time.sleep(0.1)"""

DELAY_SCRIPT = """
from mlekit.widgets.view import View
View._esm = "await new Promise((resolve) => setTimeout(resolve, 3000));" + str(View._esm)"""
EXECUTE_IN_KERNEL = """(code) => new Promise((resolve) => {
    const { kernel } = window.jupyterapp.shell.currentWidget.sessionContext.session;
    kernel.requestExecute({ code }).onIOPub = resolve;
})"""
EXPORT_AS_HTML = """void window.jupyterapp.commands.execute(
    "notebook:export-to-format", { format: "html", label: "HTML" })"""


def make_widget_cell(name):
    return f"from {WIDGET_CLASSES[name].__module__} import {name}\n{name}()"


def get_number_box(widget, label):
    return widget.get_by_label(f"{label}, as a number")


def measure_brightness(element):
    return np.asarray(Image.open(io.BytesIO(element.screenshot())).convert("L")).mean()


@pytest.fixture(scope="module")
def lab():
    with launch_jupyterlab() as lab:
        yield lab


def test_a_stored_lesson_shows_its_picture_though_jupyter_does_not_trust_it(lab, tmp_path):
    lesson = tmp_path / "lesson.ipynb"
    nbformat.write(
        nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(make_widget_cell("Hull"))]),
        lesson,
    )
    update_outputs(lesson)
    lab.open_copy(lesson)
    picture = lab.page.get_by_role("img", name="the hull of five towns")
    expect(picture).to_have_js_property("naturalWidth", 860)
    expect(lab.page.get_by_text(SNAPSHOT_NOTICE)).to_be_visible()


def test_coming_back_after_a_save_and_a_restart(lab):
    page, snapshot = lab.page, lab.page.locator(".mlekit-snapshot")
    name = lab.create_notebook(
        [make_widget_cell("Hull"), LONG_WORK, "import ipywidgets\nipywidgets.IntSlider()"]
    )
    page.evaluate("void window.jupyterapp.commands.execute('notebook:run-all-cells')")
    page.locator(".jp-OutputArea:has(progress)", has_text="<ℓ = 1>").wait_for()
    page.locator(".widget-slider").wait_for()
    expect(lab.wait_for_widgets(1)[0]).to_be_visible()
    expect(snapshot).to_be_hidden()
    lab.run_command("docmanager:save")
    assert not any(o.data for o in nbformat.read(lab.directory / name, 4).cells[1].outputs)

    lab.stop_server()
    lab.start_server()
    lab.open_notebook(name)
    ours, bar, another = page.locator(".jp-OutputArea").all()
    expect(another.get_by_text("model not found")).to_be_visible()  # others' widgets are left alone
    expect(snapshot.locator("img")).to_be_visible()
    assert SNAPSHOT_NOTICE in ours.inner_text() and "Error" not in ours.inner_text()
    assert bar.inner_text().strip() == ""
    lab.set_theme("Dark")
    assert measure_brightness(snapshot.locator("img")) < 60
    lab.set_theme("Light")

    lab.run_command("notebook:run-cell")
    (widget,) = lab.wait_for_widgets(1)
    expect(widget).to_be_visible()
    expect(snapshot).to_be_hidden()
    page.evaluate("window.jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    expect(snapshot).to_be_visible()
    expect(widget).to_be_hidden()


@pytest.fixture(scope="module")
def gallery(lab):
    """Every widget, in one notebook so that they share the start of a kernel."""
    slow = f"from mlekit.widgets.controls import Steps\n{SLOW}"
    lab.create_notebook([*map(make_widget_cell, WIDGET_CLASSES), slow])
    lab.run_all()
    return dict(
        zip([*WIDGET_CLASSES, "Slow"], lab.wait_for_widgets(len(WIDGET_CLASSES) + 1), strict=True)
    )


@pytest.mark.parametrize("name", WIDGET_CLASSES)
def test_a_widget_fits_a_small_screen_and_follows_its_slider(gallery, name):
    widget = gallery[name]
    slider, readout = widget.get_by_role("slider").first, widget.get_by_role("status")
    before = readout.inner_text()
    slider.press("Home" if slider.input_value() == slider.get_attribute("max") else "End")
    expect(readout).not_to_have_text(before, use_inner_text=True)
    box = widget.bounding_box()
    assert box["height"] <= MAX_WIDGET_HEIGHT
    assert box["x"] + box["width"] <= VIEWPORT["width"]
    cut = "all => all.filter(l => l.scrollWidth > l.clientWidth + 1).map(l => l.textContent)"
    assert widget.locator("label").evaluate_all(cut) == []
    widget.get_by_role("button", name="Reset").click()
    expect(readout).to_have_text(before, use_inner_text=True)


def test_a_handle_follows_the_mouse_and_moves_the_sliders(lab, gallery):
    widget = gallery["Hull"]
    handle = widget.locator(".mlekit-handle")
    handle.hover()
    start = handle.bounding_box()
    lab.drag_handle(handle, -100, 20, steps=10)
    expect(widget).to_contain_text("Inside the hull")
    lab.wait_until_idle()
    end = handle.bounding_box()
    assert (end["x"] - start["x"], end["y"] - start["y"]) == pytest.approx((-100, 20), abs=2)
    assert float(widget.get_by_role("slider").first.input_value()) < 6


def test_a_typed_number_is_taken_and_nonsense_is_not(gallery):
    box = get_number_box(gallery["LineAndSigma"], "slope β₁")
    for typed, shown in [("0,7", "0.70"), ("steep", "0.70"), ("99", "1.40")]:
        box.fill(typed)
        box.press("Enter")
        expect(box).to_have_value(shown)


def test_step_and_play_move_the_iterations(gallery):
    widget = gallery["NewtonSteps"]
    widget.get_by_role("button", name="Step").click()
    expect(get_number_box(widget, "iteration")).to_have_value("1")
    get_number_box(widget, "iteration").fill(
        str(int(widget.get_by_role("slider").first.get_attribute("max")) - 2)
    )
    get_number_box(widget, "iteration").press("Enter")
    expect(widget).to_have_attribute("aria-busy", "false")
    widget.get_by_role("button", name="Play").click()
    expect(widget).to_contain_text("Converged")
    expect(widget.get_by_role("button", name="Play")).to_be_visible()


def test_reset_during_play_with_a_slow_kernel(lab, gallery):
    widget = gallery["Slow"]
    widget.get_by_role("button", name="Play").click()
    expect(get_number_box(widget, "iteration")).not_to_have_value("0")
    expect(widget).to_have_attribute("aria-busy", "true")
    widget.get_by_role("button", name="Reset").click()
    lab.wait_until_idle()
    lab.page.wait_for_timeout(700)  # long enough for one more step to arrive
    assert get_number_box(widget, "iteration").input_value() == "0"
    assert widget.get_by_role("slider").first.input_value() == "0"


def test_keys_stay_inside_a_menu(lab, gallery):
    widget = gallery["Generations"]
    menu = widget.get_by_label("loss")
    menu.focus()
    for key, chosen in [("ArrowUp", "OLS"), ("ArrowDown", "LAD"), ("m", "median of squares")]:
        lab.page.keyboard.press(key)
        lab.wait_until_idle()
        expect(menu).to_have_value(chosen)
        expect(menu).to_be_focused()
    assert lab.page.locator(".jp-MarkdownCell").count() == 0


def test_shift_enter_leaves_the_whole_widget_in_sight(lab, gallery):
    widget = gallery["NewtonSteps"]
    editor = lab.page.locator(".jp-CodeCell .cm-content", has_text="import NewtonSteps")
    editor.evaluate("editor => editor.scrollIntoView({block: 'end'})")
    editor.click()
    old = widget.element_handle()
    lab.page.keyboard.press("Shift+Enter")
    old.wait_for_element_state("hidden")
    lab.wait_for_widgets(len(gallery))
    expect(widget).to_be_in_viewport(ratio=0.99)


def test_the_busy_indicator_shows_while_another_cell_runs(lab, gallery):
    widget, release_file = gallery["Hull"], lab.directory / "release"
    code = f"import os, time\nwhile not os.path.exists({str(release_file)!r}): time.sleep(0.05)"
    lab.page.evaluate(EXECUTE_IN_KERNEL, code)
    widget.get_by_role("slider").first.press("Home")
    expect(widget.get_by_role("progressbar")).to_be_visible()
    release_file.touch()
    expect(get_number_box(widget, "target, year 1")).to_have_value("0.5")
    expect(widget.get_by_role("progressbar")).to_be_hidden()


def test_collapsed_controls_open_and_work(gallery):
    widget = gallery["NewtonSteps"]
    expect(get_number_box(widget, "true σ")).to_be_hidden()
    widget.get_by_text("More controls").click()
    widget.get_by_role("slider", name="true σ").press("End")
    expect(get_number_box(widget, "true σ")).to_have_value("3.0")


def test_snapshots_replace_the_widgets_when_the_kernel_is_shut_down(lab, gallery):
    expect(lab.page.locator(".mlekit-snapshot:visible")).to_have_count(0)
    lab.run_command("kernelmenu:shutdown")
    expect(lab.page.locator(".mlekit-snapshot:visible")).to_have_count(len(gallery))
    expect(lab.page.locator(".mlekit-widget:visible")).to_have_count(0)


@pytest.fixture(scope="module")
def slow_lesson(lab):
    """Lesson 17 after Run All, with each widget's script taking three seconds to load."""
    lesson = nbformat.read(find_notebook("17"), as_version=4)
    lesson.cells.insert(2, nbformat.v4.new_code_cell(DELAY_SCRIPT))  # after the imports
    nbformat.write(lesson, lab.directory / "slow.ipynb")
    lab.open_notebook("slow.ipynb")
    lab.run_all()
    return lesson


def test_run_all_shows_every_figure_after_a_slow_start(lab, slow_lesson):
    outputs = [output for cell in slow_lesson.cells for output in cell.get("outputs", [])]
    figure_count = sum("image/png" in output.get("data", {}) for output in outputs)
    assert figure_count >= 2
    expect(lab.page.locator('[data-mime-type="image/png"] img')).to_have_count(figure_count)


def test_every_widget_responds_after_a_slow_start(lab, slow_lesson):
    for widget in lab.wait_for_widgets(2):
        before = widget.get_by_role("status").inner_text()
        widget.get_by_role("slider").first.press("End")
        expect(widget.get_by_role("status")).not_to_have_text(before, use_inner_text=True)


def test_the_default_html_export_is_readable(lab, slow_lesson, tmp_path):
    lab.page.evaluate(EXPORT_AS_HTML)
    expect(lab.page.get_by_label("Sanitize HTML output")).to_be_checked()
    with lab.page.expect_download() as download:
        lab.page.get_by_role("button", name="OK", exact=False).last.click()
    download.value.save_as(tmp_path / "export.html")
    with lab.page.context.browser.new_context(offline=True) as context:
        page = context.new_page()
        page.goto((tmp_path / "export.html").as_uri())
        assert not re.findall(r"</\w+>|base64|display: none", page.locator("body").inner_text())
        expect(page.locator(".mlekit-snapshot img")).to_have_count(2)
        assert page.evaluate("[...document.images].every((image) => image.naturalWidth)")
        expect(page.get_by_role("heading", level=1)).to_be_visible()
        expect(page.locator("table thead th").first).to_be_attached()
        expect(page.locator("b", has_text="Not attempted.").first).to_be_visible()


def test_both_themes_and_a_narrow_window(lab):
    lab.create_notebook(
        [
            "import matplotlib.style; matplotlib.style.use('dark_background')",
            make_widget_cell("Hull"),
        ]
    )
    lab.run_all()
    picture = lab.wait_for_widgets(1)[0].locator("img")
    assert measure_brightness(picture) > 220
    lab.set_theme("Dark")
    lab.wait_until_idle()
    assert measure_brightness(picture) < 50
    lab.page.set_viewport_size(VIEWPORT | {"width": 800})
    stacked = "p => p.naturalHeight > p.naturalWidth && Math.abs(p.naturalWidth - p.width) <= 1"
    lab.page.wait_for_function(stacked, arg=picture.element_handle())
