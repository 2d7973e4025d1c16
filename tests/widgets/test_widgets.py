"""Every control of every widget, over its whole range."""

import itertools
import warnings

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from mlekit.widgets.snapshot import render_snapshot
from mlekit.widgets.viewport import Viewport
from tools.discover import find_widget_classes


@pytest.fixture(scope="module", params=find_widget_classes(), ids=lambda kind: kind.__name__)
def widget(request):
    return request.param()


def render_at(widget, **values):
    """Move the controls, fail if anything went wrong, and return what the student sees."""
    with warnings.catch_warnings(action="error"):
        widget.set(**widget.initial_values | values)
    if widget.error:
        widget.error.add_note(f"The controls were at {widget.values}.")
        raise widget.error
    assert widget.readout
    assert "nan" not in " ".join(map(str, widget.readout.values())).split(), widget.readout
    assert_every_point_is_on_its_axes(widget)
    return widget.canvas.get_image().tobytes(), dict(widget.readout)


def assert_every_point_is_on_its_axes(widget):
    marks = [(handle.ax, [handle.point]) for handle in widget.canvas.handles]
    for ax in widget.axes:
        marks += [(ax, line.get_xydata()) for line in ax.lines if line.get_linestyle() == "None"]
        marks += [(ax, [(b.get_x(), b.get_height()) for b in bars]) for bars in ax.containers]
    for ax, points in marks:
        pixels = ax.transData.transform(np.reshape(points, (-1, 2)))
        inside = ((pixels >= ax.bbox.min - 1) & (pixels <= ax.bbox.max + 1)).all(axis=1)
        assert inside.all(), f"At {widget.values}, {np.array(points)[~inside]} is off the axes."


def assert_nothing_is_clipped(widget):
    figure = widget.canvas.figure
    box = figure.get_tightbbox().transformed(figure.dpi_scale_trans)
    fits = (box.min > -1).all() and (box.max < figure.bbox.max + 1).all()
    assert fits, f"At {widget.values} the labels reach {box.extents.round()}."


@pytest.mark.slow
def test_each_control_works_over_its_range_and_changes_something(widget):
    ends = {name: control.sample_values()[-1] for name, control in widget.controls.items()}
    for name, control in widget.controls.items():
        views = []
        for value in control.sample_values():
            views.append(render_at(widget, **{name: value}))
        assert_nothing_is_clipped(widget)
        if all(view == views[0] for view in views):  # it may matter only once others have moved
            views = [render_at(widget, **ends | {name: value}) for value in control.sample_values()]
        assert any(view != views[0] for view in views), f"{name} changes nothing."


@pytest.mark.parametrize("ends", [(0, 0), (0, -1), (-1, 0), (-1, -1)])
@pytest.mark.slow
def test_controls_at_their_ends_together(widget, ends):
    controls = enumerate(widget.controls.items())
    render_at(
        widget, **{name: control.sample_values()[ends[i % 2]] for i, (name, control) in controls}
    )
    assert_nothing_is_clipped(widget)


def test_reset_leaves_no_trace_of_earlier_moves(widget):
    first = render_at(widget)
    render_at(
        widget, **{name: control.sample_values()[0] for name, control in widget.controls.items()}
    )
    widget.reset()
    assert widget.values == widget.initial_values
    assert (widget.canvas.get_image().tobytes(), widget.readout) == first


def test_it_has_a_title_labelled_axes_and_a_picture_for_readers(widget):
    render_at(widget)
    assert widget.title
    assert all(ax.get_xlabel() or ax.get_ylabel() for ax in widget.axes)
    assert len(render_snapshot(widget)) < 60_000


def describe_stroke(line):
    """The dash pattern, which has no public getter, from a rendering; and the marker."""
    sample = Line2D([], [])
    sample.update_from(line)
    sample.set(data=([0, 1], [0.5, 0.5]), color="black", linewidth=2, alpha=1, marker="")
    figure = Figure(figsize=(1, 0.1))
    sample.set(transform=figure.transFigure, clip_on=False)
    figure.add_artist(sample)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return bytes(canvas.buffer_rgba()), line.get_marker()


def test_named_curves_differ_by_more_than_colour(widget):
    render_at(
        widget, **{name: control.sample_values()[-1] for name, control in widget.controls.items()}
    )
    named = {to_hex(line.get_color()) for line in widget.canvas.figure.legends[0].get_lines()}
    for ax in widget.axes:
        curves = [
            c for c in ax.lines if c.get_linestyle() != "None" and to_hex(c.get_color()) in named
        ]
        for a, b in itertools.combinations(curves, 2):
            same = describe_stroke(a) == describe_stroke(b)
            as_thick = 0.6 < a.get_linewidth() / b.get_linewidth() < 1 / 0.6
            assert a.get_color() == b.get_color() or not (same and as_thick), (a, b)


def test_each_handle_stays_where_it_is_and_follows_a_drag(widget):
    render_at(widget)
    for index, handle in enumerate(widget.canvas.handles):
        position = np.array(handle.get_position())
        for name, value in handle.get_settings_at(*position).items():
            assert widget.controls[name].parse_setting(value) == pytest.approx(
                widget.initial_values[name]
            )
        gains = []
        for displacement in [(0.04, 0), (-0.04, 0), (0, 0.08)]:
            moved = handle.get_settings_at(*position + displacement)
            render_at(
                widget,
                **{name: widget.controls[name].parse_setting(v) for name, v in moved.items()},
            )
            new_position = widget.canvas.handles[index].get_position()
            gains.append(
                (new_position - position) @ displacement / np.dot(displacement, displacement)
            )
        assert max(gains) > 0.5, f"Handle {index} does not follow the pointer."


@pytest.mark.slow
def test_it_fits_a_narrow_dark_viewport(widget):
    widget.set_viewport(Viewport(360, "#111111"))
    try:
        render_at(widget)
        assert_nothing_is_clipped(widget)
        assert widget.canvas.get_image().width == pytest.approx(360, abs=1)
        assert np.asarray(widget.canvas.get_image()).mean() < 80
    finally:
        widget.set_viewport(Viewport())
