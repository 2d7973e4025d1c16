"""The base class of every widget: it holds the controls' values and redraws when they change."""

import functools
import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, cast

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mlekit.display import style
from mlekit.errors import validate_choice
from mlekit.widgets.canvas import Canvas, create_figure
from mlekit.widgets.controls import Control, Steps
from mlekit.widgets.view import View
from mlekit.widgets.viewport import Viewport

type Panels = Sequence[Axes]
type Readout = Mapping[str, float | str]

STACKED_HEIGHT_RATIO = 0.85  # of each stacked panel to `Widget.height`
MAX_CACHED_CALLS = 256  # for each method under `remember`


class Widget:
    """An interactive figure. A subclass states its mathematics and its drawing, nothing else.

    It sets `controls` and `panels` and overrides `draw`; `prepare`, `backdrop` and `last_step` are
    optional. Each method receives the controls that its signature names. The first line of the
    subclass's docstring is its title.

    Parameters
    ----------
    **values
        Initial values of the controls, by name.
    """

    controls: Mapping[str, Control]
    collapsed_controls: Collection[str] = ()  # names of the controls under "More controls"
    panels: Sequence[tuple[str, str]]  # the x and y labels of each panel, from left to right
    widths: Sequence[float] | None = None  # the panels' width ratios
    height = 340  # CSS pixels

    def prepare(self) -> None:
        """Compute what depends on no control."""

    def backdrop(self, *args: Any, **kwargs: Any) -> None:
        """`backdrop(axes, ...)` draws the static layer, again only when its arguments change."""

    def draw(self, *args: Any, **kwargs: Any) -> Readout:
        """`draw(axes, ...)` draws the dynamic layer, and returns the values to show, by label.

        The entry "note", if there is one, is shown as a sentence.
        """
        raise NotImplementedError

    def last_step(self, *args: Any, **kwargs: Any) -> int | None:
        """Return the maximum of the `Steps` control, if it depends on other controls."""
        return None

    def __init__(self, **values: Any) -> None:
        self.method_caches: dict[str, Any] = {}
        self.prepare()
        self.readout: Readout = {}
        self.error: Exception | None = None
        self.values = {
            name: control.validate_value(name, control.value)
            for name, control in self.controls.items()
        }
        self.current_controls = dict(self.controls)  # with the maximum from `last_step`
        self._view: View | None = None
        self.set_viewport(Viewport())
        self.set(**values)
        if self.error:
            raise self.error
        self.initial_values = dict(self.values)

    @property
    def title(self) -> str:
        return (inspect.getdoc(self) or "").partition("\n")[0].rstrip(".")

    def set(self, /, **values: Any) -> None:
        """Set controls by name, and redraw once. A slider's value is clipped to its range."""
        names = [validate_choice("control", name, list(self.controls)) for name in values]
        self.values |= {
            name: self.controls[name].validate_value(name, value)
            for name, value in zip(names, values.values())
        }
        # Jupyter does not show an exception from a widget's callback, so the view does.
        try:
            with self.viewport.apply_style():
                self._draw_layers()
            self.error = None
        except Exception as error:
            self.error = error
        if self._view:
            self._view.send_scene()

    def reset(self) -> None:
        """Restore the controls' initial values."""
        self.set(**self.initial_values)

    def set_viewport(self, viewport: Viewport) -> None:
        """Create an empty figure for `viewport`. The next `set` draws on it."""
        self.viewport = viewport
        row_count = len(self.panels) if viewport.is_narrow else 1
        height = self.height * (STACKED_HEIGHT_RATIO * row_count if row_count > 1 else 1)
        with viewport.apply_style():
            figure = create_figure(viewport, height)
            self.axes = self.create_panels(figure)
            self.canvas = Canvas(figure, viewport)
        self._backdrop_arguments: dict[str, Any] | None = None

    def create_panels(self, figure: Figure) -> Panels:
        """Add the panels to `figure`: in a row or, in a narrow viewport, in a column."""
        if self.viewport.is_narrow:
            grid = figure.subplots(len(self.panels), 1, squeeze=False)
        else:
            grid = figure.subplots(1, len(self.panels), squeeze=False, width_ratios=self.widths)
        for ax, (xlabel, ylabel) in zip(grid.flat, self.panels):
            style.axes(ax).set(xlabel=xlabel, ylabel=ylabel)
        return list(grid.flat)

    def get_arguments(self, method: Callable[..., Any]) -> dict[str, Any]:
        """Return the values of the controls that the signature of `method` names."""
        parameters = inspect.signature(method).parameters
        return {name: value for name, value in self.values.items() if name in parameters}

    def __repr__(self) -> str:
        return f"{self.title} (run this cell to move the controls)"

    def _ipython_display_(self) -> None:
        self._view = self._view or View(self)
        self._view.display_outputs()

    def _draw_layers(self) -> None:
        last_step = self.last_step(**self.get_arguments(self.last_step))
        for name, control in self.controls.items():
            if isinstance(control, Steps) and last_step is not None:
                self.current_controls[name] = control.with_maximum(last_step)
                self.values[name] = min(self.values[name], last_step)
        arguments = self.get_arguments(self.backdrop)
        if arguments != self._backdrop_arguments:
            self._backdrop_arguments = None  # in case `backdrop` raises
            self.canvas.draw_static_layer(lambda: self.backdrop(self.axes, **arguments))
            self._backdrop_arguments = arguments
        self.readout = self.canvas.draw_dynamic_layer(
            lambda: self.draw(self.axes, **self.get_arguments(self.draw))
        )


def remember[Method: Callable[..., Any]](method: Method) -> Method:
    """Cache the recent results of a widget's `method`, for each instance, by its arguments."""

    @functools.wraps(method)
    def call_cached(self: Widget, *args: Any, **kwargs: Any) -> Any:
        caches, name = self.method_caches, method.__name__
        if name not in caches:
            caches[name] = functools.lru_cache(MAX_CACHED_CALLS)(functools.partial(method, self))
        return caches[name](*args, **kwargs)

    return cast(Method, call_cached)
