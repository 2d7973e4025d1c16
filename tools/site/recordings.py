"""A short animation of a widget's main control, for pages that have no kernel."""

import io

import numpy as np
from PIL import Image, ImageDraw

from mlekit.widgets.controls import Slider
from mlekit.widgets.frame import Widget

FRAME_COUNT, FRAME_MILLISECONDS = 7, 300  # each way
DRAG_DISTANCE = 0.2  # as a fraction of the image
RING_RADIUS = 9  # pixels


def record_widget(widget: Widget) -> bytes:
    """Return an animated WebP in which the first handle is dragged, or the first control moves."""
    frames = [_capture_frame(widget)]
    for values in _build_moves(widget):
        widget.set(**values)
        if widget.error:
            raise widget.error
        frames.append(_capture_frame(widget))
    buffer = io.BytesIO()
    frames[0].save(
        buffer, "webp", save_all=True, append_images=frames[1:] + frames[-2:0:-1], loop=0,
        duration=FRAME_MILLISECONDS, quality=80, method=0,
    )  # fmt: skip
    return buffer.getvalue()


def _build_moves(widget: Widget) -> list[dict[str, object]]:
    if handles := widget.canvas.handles:
        position = np.array(handles[0].get_position())
        offsets = np.linspace(0, DRAG_DISTANCE, FRAME_COUNT)[1:]
        box, size = handles[0].ax.bbox, handles[0].ax.figure.bbox.size
        center = (box.min + box.max) / 2 / size * [1, -1] + [0, 1]
        direction = np.where(position < center, 1, -1)  # toward the middle of its panel
        settings = [handles[0].get_settings_at(*(position + d * direction)) for d in offsets]
        return [{k: widget.controls[k].parse_setting(x) for k, x in s.items()} for s in settings]
    name, control = next(iter(widget.current_controls.items()))
    if not isinstance(control, Slider):
        return [{name: value} for value in control.sample_values()]
    values = (np.geomspace if control.log else np.linspace)(control.low, control.high, FRAME_COUNT)
    return [{name: control.parse_setting(value)} for value in values.tolist()]


def _capture_frame(widget: Widget) -> Image.Image:
    image = widget.canvas.get_image().convert("RGB")
    for handle in widget.canvas.handles:
        center = np.multiply(handle.get_position(), image.size).tolist()
        ImageDraw.Draw(image).circle(center, RING_RADIUS, outline="black", width=3)
    return image
