"""The controls that a widget can have. Labels are short plain text, such as "slope β₁"."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Protocol

import numpy as np

from mlekit.errors import format_suggestion, validate_choice, validate_flag


class Control(Protocol):
    """The interface of a control. A *setting* is a value as view.js represents it."""

    @property
    def label(self) -> str: ...

    @property
    def value(self) -> Any:
        """The default value."""

    def validate_value(self, name: str, value: Any) -> Any:
        """Return `value`, set from code, as the widget's methods receive it."""

    def serialize_value(self, value: Any) -> dict[str, Any]:
        """Return what view.js needs to show the control at `value`."""

    def parse_setting(self, setting: Any) -> Any:
        """Return the value for a `setting` that view.js sends."""

    def sample_values(self) -> Sequence[Any]:
        """Return values that span the control's range, for tests and benchmarks."""


@dataclass(frozen=True)
class Slider:
    """A number from `low` to `high`: an integer if `step` is; `step` is in decades if `log`."""

    label: str
    low: float
    high: float
    value: float
    step: float = 0.01
    log: bool = False

    @property
    def is_integer(self) -> bool:
        return isinstance(self.step, int) and not self.log

    def validate_value(self, name: str, value: Any) -> float:
        if not isinstance(value, Real) or math.isnan(value):
            raise ValueError(f"{name}={value!r} is not a number. Pass one such as {self.value!r}.")
        clipped = min(max(float(value), self.low), self.high)
        return round(clipped) if self.is_integer else float(clipped)

    def serialize_value(self, value: float) -> dict[str, Any]:
        decimals = len(np.format_float_positional(self.step).partition(".")[2])
        text = f"{float(f'{value:.3g}'):.10g}" if self.log else f"{value:z.{decimals}f}"
        low, high, setting = map(self._to_track_position, (self.low, self.high, value))
        track = {"min": low, "max": high, "step": self.step, "log": self.log}
        return {"kind": "slider", "setting": setting, "text": text, **track}

    def parse_setting(self, setting: float) -> float:
        """Round to the nearest step, or to the default value, which may lie between steps."""
        position = self._to_track_position(self.validate_value(self.label, setting))
        low, default = self._to_track_position(self.low), self._to_track_position(self.value)
        on_grid = round(low + self.step * round((position - low) / self.step), 12)
        nearest = min(on_grid, default, key=lambda candidate: abs(candidate - position))
        return self.validate_value(self.label, 10**nearest if self.log else nearest)

    def sample_values(self) -> Sequence[float]:
        limits = self.low, self.high
        values = np.geomspace(*limits, 5) if self.log else np.linspace(*limits, 5)
        return [self.validate_value(self.label, value) for value in values]

    def _to_track_position(self, value: float) -> float:
        return math.log10(value) if self.log else float(value)


class Steps(Slider):
    """An iteration from 0 to `last`, with buttons that play and step. At most one per widget."""

    def __init__(self, label: str, last: int, value: int = 0, milliseconds: int = 600) -> None:
        super().__init__(label, 0, last, value, step=1)
        self.milliseconds = milliseconds  # between iterations, when playing

    def with_maximum(self, last: int) -> Steps:
        """Return a copy whose maximum is `last`."""
        return Steps(self.label, last, int(self.value), self.milliseconds)

    def serialize_value(self, value: float) -> dict[str, Any]:
        return super().serialize_value(value) | {"milliseconds": self.milliseconds}


@dataclass(frozen=True)
class Choice:
    """One of `options`, from a menu."""

    label: str
    options: Sequence[Any]
    value: Any

    def validate_value(self, name: str, value: Any) -> Any:
        options = list(self.options)
        if value not in options:
            raise ValueError(f"There is no {name}={value!r}. {format_suggestion(value, options)}")
        return options[options.index(value)]

    def serialize_value(self, value: Any) -> dict[str, Any]:
        setting, options = list(self.options).index(value), list(map(str, self.options))
        return {"kind": "menu", "setting": setting, "text": str(value), "options": options}

    def parse_setting(self, setting: int) -> Any:
        return list(self.options)[setting]

    def sample_values(self) -> Sequence[Any]:
        return list(self.options)


class Stops(Choice):
    """One of `options`, on a slider: sample sizes, say, or values of λ that include zero."""

    def serialize_value(self, value: Any) -> dict[str, Any]:
        track = {"min": 0, "max": len(self.options) - 1, "step": 1}
        return super().serialize_value(value) | {"kind": "slider", **track}


@dataclass(frozen=True)
class Switch:
    """On or off."""

    label: str
    value: bool = False

    def validate_value(self, name: str, value: Any) -> bool:
        return validate_flag(name, value)

    def serialize_value(self, value: bool) -> dict[str, Any]:
        return {"kind": "switch", "setting": value, "text": "on" if value else "off"}

    def parse_setting(self, setting: bool) -> bool:
        return setting

    def sample_values(self) -> Sequence[bool]:
        return [False, True]


@dataclass(frozen=True)
class Several:
    """Any of `options`, as checkboxes on rows of their own. The value is a tuple."""

    label: str
    options: Sequence[str]
    value: tuple[str, ...]

    def validate_value(self, name: str, value: Any) -> tuple[str, ...]:
        selected = [value] if isinstance(value, str) else value
        return tuple(validate_choice(name, option, self.options) for option in selected)

    def serialize_value(self, value: tuple[str, ...]) -> dict[str, Any]:
        checked = [option in value for option in self.options]
        text = f"{sum(checked)} of {len(checked)}"
        return {"kind": "several", "setting": checked, "text": text, "options": list(self.options)}

    def parse_setting(self, setting: Sequence[bool]) -> tuple[str, ...]:
        return tuple(option for option, is_checked in zip(self.options, setting) if is_checked)

    def sample_values(self) -> Sequence[tuple[str, ...]]:
        options = tuple(self.options)
        return [(), options[:1], options[::2], options]
