"""Sliders and drop-down lists for a notebook's drawing function."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import ipywidgets

_WIDE = {"style": {"description_width": "16em"}, "layout": {"width": "42em", "max_width": "100%"}}


@dataclass(frozen=True)
class Slider:
    """A number. Whole bounds and step give whole values; with `log`, the step is in decades."""

    label: str
    low: float
    high: float
    step: float
    value: float
    log: bool = False

    @property
    def ends(self) -> Sequence[float]:
        """The values most likely to break the drawing."""
        return self.low, self.high

    def widget(self) -> Any:
        """The slider, which fires when it is let go."""
        low, high, kind = self.low, self.high, ipywidgets.FloatSlider
        if self.log:
            low, high, kind = math.log10(low), math.log10(high), ipywidgets.FloatLogSlider
        elif all(isinstance(number, int) for number in (low, high, self.step)):
            kind = ipywidgets.IntSlider
        return kind(
            value=self.value,
            min=low,
            max=high,
            step=self.step,
            description=self.label,
            continuous_update=False,
            **_WIDE,
        )


@dataclass(frozen=True)
class Choice:
    """One of a few named options. With `resets`, a new choice returns the sliders to their start.

    That suits sliders which act on the thing chosen.
    """

    label: str
    options: Sequence[Any]
    value: Any
    resets: bool = False

    @property
    def ends(self) -> Sequence[Any]:
        """Every option."""
        return self.options

    def widget(self) -> Any:
        """The drop-down list."""
        return ipywidgets.Dropdown(
            options=list(self.options), value=self.value, description=self.label, **_WIDE
        )


@dataclass(frozen=True)
class Panel:
    """A function that gives a chart or a figure, and a control for each of its arguments."""

    draw: Callable[..., Any]
    controls: dict[str, Slider | Choice]

    @property
    def defaults(self) -> dict[str, Any]:
        """Where the controls start."""
        return {name: control.value for name, control in self.controls.items()}

    def widgets(self) -> dict[str, Any]:
        """A live widget for each control."""
        widgets = {name: control.widget() for name, control in self.controls.items()}

        def reset_sliders(_change: Any) -> None:
            for name, control in self.controls.items():
                if isinstance(control, Slider):
                    widgets[name].value = control.value

        for name, control in self.controls.items():
            if isinstance(control, Choice) and control.resets:
                widgets[name].observe(reset_sliders, "value")
        return widgets


def panel(**controls: Slider | Choice) -> Callable[[Callable[..., Any]], Panel]:
    """Decorate a drawing function, for `Chapter.preview` and `Chapter.sliders`."""
    return lambda draw: Panel(draw, controls)
