"""Small drawings as plain numbers, which templates turn into SVG. A card can need hundreds."""

from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator
from scipy.special import logit

from loan_analytics.evaluation.metrics import counts_of
from loan_analytics.models.terms import Term
from loan_analytics.study.findings import ModelResult, is_whole, points_at

Drawing = dict[str, Any]  # places run from 0 to 100, rightwards and downwards

_FEWEST_BARS, _MOST_BARS, _TAIL = 16, 36, 0.002
_EDGES_SHOWN = 4


def distribution(result: ModelResult, with_cutoff: bool) -> Drawing:
    """The shares of the good and of the bad loans at each score, or else at each risk."""
    counts, card, cutoff = counts_of(result.evaluation), result.card, result.at_cutoff.threshold
    values, line = counts.risks, cutoff if card is None else points_at(card, cutoff)
    if card is not None:
        values = card.scale.score_at(0) - card.scale.factor * logit(values.clip(1e-12, 1 - 1e-12))
        values = values.round(6)
    ends = values[np.searchsorted(np.cumsum(counts.known) / counts.known.sum(), [_TAIL, 1 - _TAIL])]
    low, high = ends.min(), max(ends.max(), ends.min() + (0.01 if card is None else 8))
    whole = card is not None and is_whole(card)
    bars = int(np.clip(counts.outcomes.bad_rows.sum() ** 0.5, _FEWEST_BARS, _MOST_BARS))
    ticks = MaxNLocator(bars, steps=[1, 2, 3, 4, 5, 10], integer=whole).tick_values(low, high)
    step = ticks[1] - ticks[0]
    edges = ticks[0] + step * np.arange((high - ticks[0]) // step + 2)
    places = (np.searchsorted(edges, values, "right") - 1).clip(0, len(edges) - 2)
    shares = [np.bincount(places, c, len(edges) - 1) / c.sum() for c in (counts.goods, counts.bads)]
    top, across = 1.15 * np.max(shares), (edges[0], edges[-1])
    marked = with_cutoff and line is not None and low <= line <= edges[-1]
    return {
        "areas": [f"0,100 {_steps(_placed(each, top, 0))} 100,100" for each in shares],
        "across": _ticks(
            *across, 10, "{:z.4g}" if card else "{:z.0%}" if high > 0.1 else "{:z.1%}"
        ),
        "up": _ticks(top, 0, 4, "{:z.0%}"),
        "line": _placed(line, *across) if marked else None,
    }


def curve(term: Term, reach: float) -> Drawing:
    """A number's points, range by range. All curves span `reach` points, so that they compare."""
    (bins,) = term.bins
    assert bins.edges is not None
    values = term.table[: bins.ordinary]
    middle = (values.max() + values.min()) / 2
    top, bottom = middle + 0.55 * reach, middle - 0.55 * reach
    cuts = np.linspace(0, len(bins.edges) + 1, _EDGES_SHOWN + 2)[1:-1].round().astype(int)
    cuts = np.unique(cuts[(cuts > 0) & (cuts <= len(bins.edges))])
    return {
        "steps": _steps(_placed(values, top, bottom)),
        "across": [(_placed(n, 0, len(values)), _brief(bins.edges[n - 1])) for n in cuts],
        "up": _ticks(top, bottom, 4, "{:z.4g}"),
    }


def _placed(value: Any, start: float, end: float) -> Any:
    return np.round(100 * (value - start) / (end - start), 1)


def _steps(heights: np.ndarray) -> str:
    edges = np.linspace(0, 100, len(heights) + 1).round(1).repeat(2)[1:-1]
    return " ".join(f"{x:g},{y:g}" for x, y in zip(edges, heights.repeat(2), strict=True))


def _ticks(start: float, end: float, most: int, form: str) -> list[tuple[float, str]]:
    low, high = sorted((start, end))
    values = MaxNLocator(most, steps=[1, 2, 5, 10]).tick_values(low, high)
    return [(_placed(v, start, end), form.format(v)) for v in values if low <= v <= high]


def _brief(number: float) -> str:
    if abs(number) >= 1e6:
        return f"{number / 1e6:.4g}M"
    return f"{number / 1e3:.4g}k" if abs(number) >= 1e4 else f"{number:.4g}"
