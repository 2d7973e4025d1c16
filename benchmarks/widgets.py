"""From a move to the new picture, in JupyterLab in Chromium, against `interact`.

Every control of every widget is timed, and every handle. The environment variable WIDGETS can name
some widgets, as in `WIDGETS="Hull Cloud" python -m benchmarks widgets`.
"""

import json
import os
import statistics
from collections.abc import Iterator
from typing import Any

import ipywidgets as ipw
import matplotlib.pyplot as plt
from playwright.sync_api import Locator

from benchmarks.harness import ROOT, Result, format_durations
from mlekit.widgets.canvas import add_legend, create_figure
from mlekit.widgets.controls import Several, Slider, Steps
from mlekit.widgets.frame import Widget
from mlekit.widgets.viewport import Viewport
from tools.discover import find_widget_classes
from tools.lab import BROWSER_PATH, Lab, launch_jupyterlab

MOVE_COUNT = 5  # of each control and handle
SETUP = f"""import sys; sys.path.append({str(ROOT)!r})
from benchmarks.widgets import build_interact_widget"""
# Starts a clock at the next input, and stops it when a new picture is decoded and painted.
START_TIMER_SCRIPT = """(cell, input) => {
    const picture = () => cell.querySelector("img");
    const [old, address] = [picture(), picture().src];
    let began;
    cell.addEventListener(input, () => (began = performance.now()), { capture: true, once: true });
    window.seconds = new Promise((done, fail) => {
        setTimeout(() => fail(new Error("The picture did not change.")), 60000);
        new MutationObserver(async (_, observer) => {
            if (!picture() || (picture() === old && picture().src === address)) return;
            observer.disconnect();
            await picture().decode();
            await new Promise(requestAnimationFrame);
            done((performance.now() - began) / 1000);
        }).observe(cell, { subtree: true, childList: true, attributes: true });
    });
}"""


def build_interact_widget(widget: Widget, width: int) -> Any:
    """The same figure the usual way: computed and drawn anew on every move.

    What no control changes is still prepared only once, as a careful author would. One text box
    takes all the settings, so that it can be put exactly where a control or a drag put ours.
    """

    def draw_settings(settings: str) -> None:
        for name, setting in json.loads(settings).items():
            widget.values[name] = widget.controls[name].parse_setting(setting)
        widget.method_caches.clear()
        axes = widget.create_panels(
            figure := create_figure(Viewport(width), widget.height, plt.figure)
        )
        widget.backdrop(axes, **widget.get_arguments(widget.backdrop))
        for ax in axes:
            ax.set(xlim=ax.get_xlim(), ylim=ax.get_ylim())
        readout = widget.draw(axes, **widget.get_arguments(widget.draw))
        add_legend(figure)
        plt.show()
        print(readout)

    return ipw.interactive(draw_settings, settings=ipw.Text("{}"))


def list_settings(control: Any) -> list[Any]:
    """Settings that a control has not had yet, so that no move is answered from a cache."""
    if isinstance(control, Several):
        return [[j > i for j in range(len(control.options))] for i in range(MOVE_COUNT)]
    if isinstance(control, Steps):
        return [control.value + 1 + i for i in range(min(MOVE_COUNT, control.high - control.value))]
    others = [value for value in control.sample_values() if value != control.value]
    if isinstance(control, Slider):
        return [control.parse_setting(value) for value in others]
    return [control.serialize_value(value)["setting"] for value in others[:MOVE_COUNT]]


class Comparison:
    """One widget, and below it the same with `interact`. They take turns at the same settings."""

    def __init__(self, lab: Lab, kind: type[Widget]) -> None:
        self.lab, self.name, self.model = lab, kind.__name__, kind()
        width = lab.page.locator(".jp-InputArea-editor").first.evaluate("e => e.clientWidth")
        shown = f"from {kind.__module__} import {self.name}\n{self.name}()"
        lab.replace_cells([shown, f"{SETUP}\nbuild_interact_widget({self.name}(), {width})"])
        lab.run_all()
        self.widget_cell, self.interact_cell = lab.page.locator(".jp-CodeCell").all()[:2]
        self.interact_cell.locator("img").wait_for()
        self.start = {
            name: c.value if isinstance(c, Slider) else c.serialize_value(c.value)["setting"]
            for name, c in self.model.controls.items()
        }

    def measure_controls(self) -> Iterator[Result]:
        for index, (name, control) in enumerate(self.model.current_controls.items()):
            row = self.widget_cell.locator(".mlekit-controls > *").nth(index)
            # A switch or a short menu has few settings, so the cell is run again when they repeat.
            moves = (list_settings(control) * MOVE_COUNT)[:MOVE_COUNT]
            times = []
            for move, setting in enumerate(moves):
                if move == 0 or setting == moves[0]:
                    self.run_cell_again()
                times.append(
                    [self.time_input(row, control, setting), self.time_interact({name: setting})]
                )
            yield self.make_result(control.label, times)
        for index in range(len(self.model.canvas.handles)):
            self.run_cell_again()
            yield self.make_result(f"handle {index + 1}", list(self.time_drags(index)))

    def run_cell_again(self) -> None:
        self.lab.page.evaluate("window.jupyterapp.shell.currentWidget.content.activeCellIndex = 0")
        self.lab.run_command("notebook:run-cell")
        self.lab.wait_for_widgets(1)
        self.lab.page.wait_for_timeout(100)
        self.lab.wait_until_idle()

    def time_input(self, row: Locator, control: Any, setting: Any) -> float:
        self.widget_cell.locator("img").first.scroll_into_view_if_needed()
        self.widget_cell.evaluate(START_TIMER_SCRIPT, "input")
        kind = control.serialize_value(control.value)["kind"]
        if kind == "slider":
            along = control.serialize_value(control.parse_setting(setting))["setting"]
            row.locator("[type=range]").evaluate(
                "(e, to) => { e.value = to; e.dispatchEvent(new Event('input')) }", along
            )
        elif kind == "menu":
            row.locator("select").select_option(index=setting)
        else:
            box = setting.count(False) - 1 if kind == "several" else 0
            row.get_by_role("checkbox").nth(box).click()
        return self.lab.page.evaluate("window.seconds")

    def time_drags(self, index: int) -> Iterator[list[float]]:
        handle, mouse = self.widget_cell.locator(".mlekit-handle").nth(index), self.lab.page.mouse
        for _ in range(MOVE_COUNT):
            handle.hover()
            box = handle.bounding_box()
            mouse.down()
            self.widget_cell.evaluate(START_TIMER_SCRIPT, "pointermove")
            mouse.move(box["x"] + box["width"] / 2 - 14, box["y"] + box["height"] / 2 - 8)
            seconds = self.lab.page.evaluate("window.seconds")
            mouse.up()
            now = {
                name: float(self.widget_cell.get_by_label(f"{c.label}, as a number").input_value())
                for name, c in self.model.controls.items()
                if isinstance(c, Slider)
            }
            yield [seconds, self.time_interact(now)]

    def time_interact(self, moved: dict[str, Any]) -> float:
        self.interact_cell.locator("img").scroll_into_view_if_needed()
        self.interact_cell.evaluate(START_TIMER_SCRIPT, "input")
        box = self.interact_cell.get_by_label("settings")
        box.fill(json.dumps(self.start | moved) + " " * (not box.input_value().endswith(" ")))
        return self.lab.page.evaluate("window.seconds")

    def make_result(self, what: str, times: list[list[float]]) -> Result:
        ours, theirs = map(statistics.median, zip(*times))
        return Result(
            f"{self.name}, {what}", theirs / ours, 2, detail=format_durations(ours, theirs)
        )


def run_benchmarks() -> Iterator[Result]:
    if not BROWSER_PATH:
        print("  skipped: no Chromium on PATH, and CHROMIUM is not set")
        return
    chosen = os.environ.get("WIDGETS", "").split()
    with launch_jupyterlab() as lab:
        lab.create_notebook(["", ""])
        for kind in find_widget_classes():
            if not chosen or kind.__name__ in chosen:
                yield from Comparison(lab, kind).measure_controls()
