"""A widget's live view in a notebook: the kernel's side of view.js.

view.js sends a request, with the controls that changed or the handle that was dragged, and waits
for the `scene` that answers it before it sends another.
"""

import asyncio
from dataclasses import asdict
from pathlib import Path
from typing import Any

import anywidget
import ipywidgets
import traitlets
from IPython.display import display

from mlekit.widgets.snapshot import (
    describe_controls,
    describe_panels,
    encode_image,
    format_readout,
    render_snapshot,
)
from mlekit.widgets.viewport import Viewport

WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"


class Channel(ipywidgets.Widget):
    """The model that carries every request and scene.

    It is separate from `View` because anywidget discards all messages to a model whose script
    took more than two seconds to load. A plain ipywidgets model has no such timeout.
    """

    scene = traitlets.Dict().tag(sync=True)


class View(anywidget.AnyWidget):
    """Displays `widget`, a `frame.Widget`, and handles the browser's requests."""

    _esm = Path(__file__).with_name("view.js").read_text(encoding="utf-8")
    _css = Path(__file__).with_name("view.css").read_text(encoding="utf-8")
    channel_id = traitlets.Unicode().tag(sync=True)

    def __init__(self, widget: Any) -> None:
        self.widget, self.request_id = widget, None
        self._last_drawing: dict[str, Any] = {}
        self.channel = Channel(scene=self._build_scene())
        self.channel.on_msg(self._dispatch_request)
        super().__init__(channel_id=self.channel.model_id)
        try:
            self._loop: asyncio.AbstractEventLoop | None = asyncio.get_running_loop()
        except RuntimeError:  # not in a kernel
            self._loop = None

    def display_outputs(self) -> None:
        """Display the view and then the snapshot, which view.js hides while the kernel is alive."""
        if self.widget.viewport != Viewport():
            self.widget.set_viewport(Viewport())
            self.widget.set()
        display(self, include=[WIDGET_VIEW])
        snapshot = {"text/html": render_snapshot(self.widget), "text/plain": repr(self.widget)}
        display(snapshot, raw=True)

    def send_scene(self) -> None:
        """Send the widget's current state to the browser."""
        self.channel.scene = self._build_scene()

    def handle_request(self, request: dict[str, Any]) -> None:
        """Apply `request`. A scene is sent even if it fails, because the browser waits for one."""
        widget, self.request_id = self.widget, request["id"]
        try:
            values = dict(widget.initial_values) if request.get("reset") else {}
            settings = request.get("settings", {})
            if drag := request.get("drag"):
                handle = widget.canvas.handles[drag["handle"]]
                settings = {**settings, **handle.get_settings_at(*drag["position"])}
            for name, setting in settings.items():
                values[name] = widget.controls[name].parse_setting(setting)
            if (viewport := Viewport(**request["viewport"])) != widget.viewport:
                widget.set_viewport(viewport)
            widget.set(**values)
        except Exception as error:
            widget.error = error
            self.send_scene()

    def _dispatch_request(self, _: object, request: dict[str, Any], buffers: object) -> None:
        # JupyterLab may deliver this on another thread while a cell runs. Matplotlib's settings
        # are global, so the request is queued on the thread that runs the cells.
        if self._loop:
            self._loop.call_soon_threadsafe(self.handle_request, request)
        else:
            self.handle_request(request)

    def _build_scene(self) -> dict[str, Any]:
        widget, error = self.widget, self.widget.error
        if not error:
            readout, note = format_readout(widget.readout)
            self._last_drawing = {
                # JPEG takes a fifth of PNG's time, and at this quality looks the same.
                "jpeg": encode_image(widget.canvas.get_image(), "jpeg", quality=95, subsampling=0),
                "viewport": asdict(widget.viewport),
                "alt": describe_panels(widget.title, widget.axes),
                "handles": [handle.get_position() for handle in widget.canvas.handles],
                "readout": list(readout.items()),
                "note": note,
            }
        return self._last_drawing | {
            "requestId": self.request_id,
            "className": type(widget).__name__,
            "title": widget.title,
            "controls": describe_controls(widget),
            "error": f"Cannot draw this. {type(error).__name__}: {error}" if error else "",
        }
