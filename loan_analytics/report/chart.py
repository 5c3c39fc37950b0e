"""Charts that can be drawn alone on anyone's axes, or in a report's style for its page.

Matplotlib is imported only when something is drawn. Colours go by their place in its cycle, so
that a user's own style holds on their axes.
"""

import base64
import io
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any
from unicodedata import east_asian_width

from loan_analytics.core.errors import check_choice

BLUE, RED, GREEN, AMBER, PURPLE = (f"C{place}" for place in range(5))
GREY = "#8a929c"
# Several lines in one chart differ in style too, for print and for colour-blind readers.
LINES: list[dict[str, Any]] = [
    {"color": PURPLE, "linestyle": ":"},
    {"color": AMBER, "linestyle": "-."},
    {"color": BLUE, "linestyle": "-"},
    {"color": GREEN, "linestyle": "--"},
    {"color": RED, "linestyle": (0, (5, 1))},
]
_PLAIN_TEXT: Any = {"text.parse_math": False}  # a $ in a column's name is a dollar
_REPORT_STYLE: Any = _PLAIN_TEXT | {
    "axes.prop_cycle": "cycler(color=['#24588f', '#c4462f', '#12917a', '#d98a12', '#8c5aa8'])",
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.axisbelow": True,
    "grid.color": "#e6e9ed",
    "legend.frameon": False,
    "legend.fontsize": 8,
    "legend.title_fontsize": 8,
    "svg.fonttype": "none",
    "svg.hashsalt": "loan_analytics",
}
# Matplotlib takes a style only from its shared settings, which two threads would restore wrongly.
_styling = threading.RLock()


@contextmanager
def _styled(style: Any) -> Iterator[None]:
    import matplotlib

    with _styling, matplotlib.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser has more fonts
        yield


class Chart:
    """A chart that `draw(axes, *arguments)` draws, with its `size` in inches.

    Finding tight margins takes as long as drawing, so a chart may state its left and bottom ones.
    """

    def __init__(
        self,
        draw: Callable[..., Any],
        *arguments: Any,
        size: tuple[float, float] = (4.8, 3.2),
        margins: tuple[float, float] | None = None,
    ) -> None:
        self._draw, self._arguments, self._size, self._margins = draw, arguments, size, margins

    def plot(self, ax: Any = None) -> Any:
        """Draw in the user's style, on these axes or on new ones of pyplot's."""
        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.figure(figsize=self._size, layout="constrained").subplots()
        with _styled(_PLAIN_TEXT):
            self._draw(ax, *self._arguments)
        return ax

    def figure(self) -> Any:
        """Draw in the report's style, on a figure that pyplot knows nothing of."""
        from matplotlib.figure import Figure

        with _styled(_REPORT_STYLE):
            figure: Any = Figure(figsize=self._size, layout=None if self._margins else "tight")
            self._draw(figure.subplots(), *self._arguments)
        if self._margins:
            (width, height), (left, bottom) = self._size, self._margins
            figure.subplots_adjust(
                left / width, bottom / height, 1 - 0.22 / width, 1 - 0.3 / height
            )
        figure._repr_png_ = partial(_image, figure, "png")
        return figure

    def to_url(self) -> str:
        no_metadata = dict.fromkeys(["Date", "Creator", "Format", "Type"])
        image = _image(self.figure(), "svg", metadata=no_metadata)
        return "data:image/svg+xml;base64," + base64.b64encode(image).decode()


def _image(figure: Any, kind: str, **settings: Any) -> bytes:
    image = io.BytesIO()
    with _styled(_REPORT_STYLE):
        figure.savefig(image, format=kind, **settings)
    return image.getvalue()


def plot_named(charts: Mapping[str, Chart], name: str, ax: Any) -> Any:
    check_choice("The chart's name", name, list(charts))
    return charts[name].plot(ax)


def percent(axis: Any) -> None:
    from matplotlib.ticker import MaxNLocator, PercentFormatter

    axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(
        "{x:.0%}" if axis.get_view_interval()[1] > 0.05 else PercentFormatter(1)
    )


def round_numbers(low: float, high: float, most: int, **settings: Any) -> Any:
    from matplotlib.ticker import MaxNLocator

    return MaxNLocator(most, **settings).tick_values(low, high)


def shortened(name: str, longest: int) -> str:
    return name if len(name) <= longest else name[: longest - 1] + "…"


def room_for(*labels: str) -> float:
    """Give the inches that the longest label needs, at most."""
    wide = (sum(1 + (east_asian_width(letter) in "WF") / 2 for letter in text) for text in labels)
    return 0.2 + 0.09 * max(wide)
