from typing import override

import matplotlib.style
import numpy as np
import pytest
from matplotlib.colors import to_hex

from mlekit.widgets.controls import Choice, Several, Slider, Steps, Switch
from mlekit.widgets.frame import Widget, remember
from mlekit.widgets.marks import Handle, dot
from mlekit.widgets.snapshot import render_snapshot
from mlekit.widgets.viewport import Viewport


class Toy(Widget):
    """A toy."""

    controls = {
        "step": Steps("step", 10),
        "top": Slider("top", 1, 100, 1.0, log=True),
        "length": Slider("length", 1, 10, 10, step=1),
        "colour": Choice("colour", ["red", "blue"], "red"),
        "names": Several("names", ["a", "b", "c"], ("a",)),
        "fail": Switch("fail"),
    }
    panels = [("x", "y")]

    @override
    def prepare(self):
        self.calls = []

    @remember
    def compute_length(self, length):
        self.calls.append("costly")
        return length

    @override
    def last_step(self, length):
        return self.compute_length(length)

    @override
    def backdrop(self, axes, colour):
        self.calls.append("backdrop")
        axes[0].plot([0, 10], [1, 0], color=colour, label="static")

    @override
    def draw(self, axes, step, top, names, fail):
        self.calls.append("draw")
        axes[0].bar([step], [0.5], color="black", label="moving", zorder=3)
        axes[0].set_ylim(0, top)
        Handle(axes[0], step, 0.5, lambda x, _: {"step": x})
        if fail:
            raise ValueError("<b>no</b>")
        return {"<step>": step, "names": "".join(names)}


def send_request(view, viewport=None, **request):
    """Send what view.js would, and return the scene that answers it."""
    view.handle_request({"id": "mine", "viewport": vars(viewport or Viewport()), **request})
    assert view.channel.scene["requestId"] == "mine"
    return view.channel.scene


@pytest.fixture
def view():
    toy = Toy(step=8)
    toy._ipython_display_()
    return toy._view


def test_a_move_does_only_the_work_that_it_needs():
    toy = Toy()
    assert toy.calls == ["costly", "backdrop", "draw"]
    toy.calls.clear()
    toy.set(step=3)
    assert toy.calls == ["draw"]
    toy.set(colour="blue")
    assert toy.calls == ["draw", "backdrop", "draw"]


def test_the_picture_after_many_moves_is_that_of_a_full_redraw():
    toy = Toy()
    for values in [{"step": 2}, {"top": 2.0}, {"colour": "blue"}, {"step": 7}]:
        toy.set(**values)
    blitted = np.array(toy.canvas.get_image())
    toy.canvas.figure.canvas.draw()
    assert (blitted != np.array(toy.canvas.get_image())).mean() < 1e-3  # the bar covers the axis
    assert len(toy.axes[0].patches) == len(toy.axes[0].lines) == 1
    assert [t.get_text() for t in toy.canvas.figure.legends[0].texts] == ["static", "moving"]


def test_the_legend_follows_a_mark_whose_style_changes():
    class Dashing(Toy):
        def draw(self, axes, step):
            axes[0].plot([], [], "--" if step else "-", color="black", label="line")
            return {}

    toy = Dashing()
    toy.set(step=1)
    assert (
        toy.canvas.get_image() == Dashing(step=1).canvas.get_image() != Dashing().canvas.get_image()
    )


def test_an_error_is_shown_beside_the_last_picture_and_then_clears(view):
    picture = view.channel.scene["jpeg"]
    scene = send_request(view, settings={"fail": True})
    assert "ValueError: <b>no</b>" in scene["error"]
    assert scene["jpeg"] == picture
    assert send_request(view, settings={"fail": False})["error"] == ""


def test_a_request_that_fails_is_still_answered(view):
    assert "IndexError" in send_request(view, drag={"handle": 5, "position": [0.5, 0.5]})["error"]


def test_an_error_at_the_start_is_raised():
    with pytest.raises(ValueError, match="no"):
        Toy(fail=True)


def test_the_last_step_follows_other_controls_and_reset_restores_it(view):
    step = send_request(view, settings={"length": 4})["controls"][0]
    assert (step["setting"], step["max"]) == (4, 4)
    step = send_request(view, reset=True)["controls"][0]
    assert (step["setting"], step["max"]) == (8, 10)


def test_the_browser_s_settings_become_values_on_the_controls_steps(view):
    send_request(
        view, settings={"top": 10.02, "length": 6.7, "colour": 1, "names": [True, False, True]}
    )
    expected = {"top": 10, "length": 7, "colour": "blue", "names": ("a", "c")}
    assert expected.items() <= view.widget.values.items()


def test_a_move_from_code_reaches_the_browser(view):
    view.widget.set(names=["B"])
    assert view.channel.scene["controls"][4]["setting"] == [False, True, False]


@pytest.mark.parametrize("viewport", [Viewport(), Viewport(370, "#111111", 2)])
def test_a_handle_goes_to_the_nearest_step_and_stops_at_the_end(view, viewport):
    (at_8,) = send_request(view, viewport)["handles"]
    (at_2,) = send_request(view, viewport, settings={"step": 2})["handles"]
    send_request(
        view, viewport, drag={"handle": 0, "position": np.add(at_2, np.subtract(at_8, at_2) * 0.55)}
    )
    assert view.widget.values["step"] == 5
    send_request(view, viewport, drag={"handle": 0, "position": [7, -3]})
    assert view.widget.values["step"] == 10


def test_a_default_value_between_steps_can_be_reached():
    slider = Slider("q", 0, 1, 0.537, step=0.1)
    assert [slider.parse_setting(x) for x in (0.51, 0.53, 0.58)] == [0.5, 0.537, 0.6]


def test_a_dark_viewport_strengthens_contours_and_translucent_marks():
    class Translucent(Toy):
        def backdrop(self, axes):
            self.contours = axes[0].contour(np.eye(2), [0.5], colors="black")
            (self.shade,) = axes[0].fill([0, 1, 1], [0, 0, 1], alpha=0.2)

    widget = Translucent()
    widget.set_viewport(Viewport(background="#111111"))
    widget.set()
    assert to_hex(widget.contours.get_edgecolor()[0]) == "#ffffff"
    assert widget.shade.get_alpha() > 0.3


def test_a_dark_viewport_has_light_marks_and_its_own_background(view):
    send_request(view, Viewport(700, "#202030", 2))
    image, ax = view.widget.canvas.get_image(), view.widget.axes[0]
    assert image.width == 1400
    assert image.getpixel((0, 0)) == (0x20, 0x20, 0x30)
    assert to_hex(ax.patches[0].get_facecolor()) == "#ffffff"
    assert to_hex(ax.lines[0].get_color()) == "#ff0000"


def test_the_user_s_matplotlib_settings_neither_matter_nor_change():
    with matplotlib.style.context(["dark_background", {"font.size": 30, "figure.dpi": 20}]):
        toy = Toy()
        toy.set(top=5)
        assert matplotlib.rcParams["font.size"] == 30
    usual = Toy()
    usual.set(top=5)
    assert toy.canvas.get_image() == usual.canvas.get_image()


def test_the_snapshot_keeps_text_as_text():
    html = render_snapshot(Toy())
    assert "&lt;step&gt;" in html
    assert 'alt="A toy. Panel: y against x, with static, moving."' in html


@pytest.mark.parametrize(("x", "y", "marker"), [(5, 0.5, "o"), (99, 0.5, ">"), (5, -1e9, "v")])
def test_a_dot_beyond_the_limits_is_an_arrowhead_within_them(x, y, marker):
    (ax,) = Toy().axes
    dot(ax, x, y)
    assert ax.lines[-1].get_marker() == marker
    assert ax.viewLim.contains(*ax.lines[-1].get_xydata()[0])


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"lenght": 3}, "Did you mean 'length'"),
        ({"colour": "bleu"}, "Did you mean 'blue'"),
        ({"length": "long"}, "length='long' is not a number"),
        ({"top": np.nan}, "top=nan is not a number"),
        ({"names": ["z"]}, "choices are 'a', 'b' and 'c'"),
    ],
)
def test_a_wrong_setting_is_named(values, message):
    with pytest.raises(ValueError, match=message):
        Toy(**values)
