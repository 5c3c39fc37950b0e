"""Charts in one style, drawn without pyplot or any lasting change to Matplotlib's settings."""

import base64
import io
import threading
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter, StrMethodFormatter

BLUE, RED, GREY = "#24588f", "#c4462f", "#8a929c"
LINES: list[dict[str, Any]] = [
    {"color": "#8c5aa8", "linestyle": ":"},
    {"color": "#d98a12", "linestyle": "-."},
    {"color": BLUE, "linestyle": "-"},
    {"color": "#12917a", "linestyle": "--"},
    {"color": RED, "linestyle": (0, (5, 1))},
]
_STYLE: Any = {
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
    "text.parse_math": False,  # a $ in a column's name is a dollar
    "svg.fonttype": "none",
    "svg.hashsalt": "loan_analytics",
}
# Matplotlib takes a style only from its shared settings, which two threads would restore wrongly.
_styling = threading.RLock()


class Chart(Figure):
    def set_margins(self, left: float, bottom: float) -> None:
        """In inches, for the labels of each panel in a row. The top has room for a title."""
        (width, height), panels = self.get_size_inches(), len(self.axes)
        right, between = 0.22, left + 0.1
        each = (width - left - right - between * (panels - 1)) / panels
        self.subplots_adjust(
            left / width, bottom / height, 1 - right / width, 1 - 0.3 / height, between / each
        )

    def to_bytes(self, kind: str) -> bytes:
        image = io.BytesIO()
        with _styling, matplotlib.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser has more fonts
            self.savefig(image, format=kind, metadata=_no_metadata(kind))
        return image.getvalue()

    def _repr_png_(self) -> bytes:
        return self.to_bytes("png")

    def to_url(self) -> str:
        return "data:image/svg+xml;base64," + base64.b64encode(self.to_bytes("svg")).decode()


def drawn(
    size: tuple[float, float], draw: Callable[..., None], *arguments: Any, tight: bool = True
) -> Chart:
    """A chart of this many inches, after `draw(chart, *arguments)`.

    Finding `tight` margins takes as long as drawing. Without them, `draw` calls `set_margins`.
    """
    with _styling, matplotlib.rc_context(_STYLE):
        chart = Chart(figsize=size, layout="tight" if tight else None)
        draw(chart, *arguments)
    return chart


def percent(axis: Any) -> None:
    axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(
        StrMethodFormatter("{x:.0%}") if axis.get_view_interval()[1] > 0.05 else PercentFormatter(1)
    )


def _no_metadata(kind: str) -> dict[str, Any]:
    return dict.fromkeys(["Date", "Creator", "Format", "Type"]) if kind == "svg" else {}
