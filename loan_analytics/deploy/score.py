"""`score`, and the command of that name."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from operator import is_
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from loan_analytics.cluster.alignment import with_column, with_positions
from loan_analytics.cluster.computing import workers_reach
from loan_analytics.cluster.partitions import (
    Rows,
    add_up,
    stream_objects,
    tally,
    transform_blocks,
    unboxing,
    unchanged,
    with_columns,
)
from loan_analytics.core.columns import ID, find_columns
from loan_analytics.core.errors import InputError, check_share
from loan_analytics.core.output import whole_file, whole_parts, write_blocks
from loan_analytics.core.overwriting import FileKind, PathLike, check_file
from loan_analytics.core.progress import step
from loan_analytics.core.urls import is_remote
from loan_analytics.core.values import TEXT
from loan_analytics.deploy.one_applicant import RowHistory, RowScorer
from loan_analytics.deploy.options import ScoringOptions
from loan_analytics.jobs.inputs import numbered, read_applications, read_histories, with_features
from loan_analytics.jobs.scoring import Scorer
from loan_analytics.modelfile.saving import load_for_scoring
from loan_analytics.models.cards import REASONS
from loan_analytics.models.fitted import Fitted, is_pipeline


@dataclass(frozen=True)
class _Compiled:
    """It must not refer to its model, which would then never be freed."""

    parts: list[Any]  # of the model, when this was made
    blocks: Scorer
    one_row: RowScorer | None
    histories: dict[str, RowHistory]


# Kept beside the models, and not on them, where pickling and scikit-learn's checks would see it.
_COMPILED: WeakKeyDictionary[Any, _Compiled] = WeakKeyDictionary()


def score(
    model: Any,
    applications: Mapping[str, Any] | pd.Series | pd.DataFrame | dd.DataFrame,
    *,
    cutoff: float | None = None,
    history: Mapping[str, Any] | None = None,
) -> dict[str, Any] | pd.Series | pd.DataFrame | dd.DataFrame:
    """Score applications: what the command `score` writes, without the id.

    One applicant gets the same answer, to the bit, alone as in a table.

    Parameters
    ----------
    model : estimator | Pipeline
        A fitted model of default risk, such as `load_model` gives.
    applications : dict | pd.Series | pd.DataFrame | dd.DataFrame
        One applicant, or a table of them, with the raw columns that count in the model.
    cutoff : float, optional
        The highest risk that is approved, in place of any that is stored with the model.
    history : dict, optional
        For a model with features of a `History`, its rows under its name: a frame or, for one
        applicant, a list of dicts. Applications that hold those features already need none.

    Returns
    -------
    dict | pd.Series | pd.DataFrame | dd.DataFrame
        Of the same type as `applications`, so lazy for dask. It has `risk`; for a card, `points`
        and `reason_1` to `reason_4`; with a cut-off, `decision`; with stored grades, `grade`; and
        `unfamiliar`, which names the columns whose value training never or hardly saw. The
        decision is "approve", "decline" or, for a row with any such value, "refer".

    Examples
    --------
    >>> from loan_analytics import Scorecard
    >>> loans = pd.DataFrame({"home": ["own"] * 100 + ["rent"] * 100})
    >>> card = Scorecard(whole_points=True).fit(loans, [1] * 10 + [0] * 90 + [1] * 40 + [0] * 60)
    >>> answer = score(card, {"home": "Rent"}, cutoff=0.2)
    >>> answer["points"], answer["decision"], answer["reason_1"]
    (502.0, 'decline', 'home')
    """
    if cutoff is not None:
        check_share("cutoff", cutoff)
    compiled = _compiled(model)
    inputs = compiled.blocks.model.inputs
    if isinstance(applications, Mapping):
        for name, rows in inputs.to_compute(applications, history).items():
            applications = {**applications, **compiled.histories[name](applications, rows)}
        if compiled.one_row is not None:
            return compiled.one_row(applications, cutoff)
        keys = find_columns(applications, inputs.columns)
        frame = pd.DataFrame({key: [applications[key]] for key in keys})
        (results,) = _score_table(model, compiled.blocks, frame, cutoff).to_dict("records")
        return {name: None if pd.isna(value) else value for name, value in results.items()}
    if isinstance(applications, pd.Series):
        answer = score(model, dict(applications), cutoff=cutoff, history=history)
        return pd.Series(answer, name=applications.name)
    if isinstance(applications, list | str) or hasattr(applications, "__fspath__"):
        raise InputError(
            f"applications must be a dict or a frame, not a {type(applications).__name__}. Use "
            "pandas.DataFrame(rows) for a list, and read_loans(path) for a file."
        )
    return _score_table(
        model, compiled.blocks, with_features(applications, inputs, history), cutoff
    )


def _score_table(model: Any, scorer: Scorer, table: Any, cutoff: float | None) -> Any:
    return transform_blocks(scorer.with_cutoff(cutoff).scores, Fitted(model).raw_rows(table))


def _compiled(model: Any) -> _Compiled:
    """Give the compiled model. Fitting and recalibration replace attributes, which shows here."""
    if not hasattr(model, "fit"):
        raise InputError(
            f"model must be a fitted model, not a {type(model).__name__}. load_model(path) "
            "reads one from its file."
        )
    parts, known = _parts(model), _COMPILED.get(model)
    if known is None or len(parts) != len(known.parts) or not all(map(is_, parts, known.parts)):
        scorer = Scorer(Fitted(model).raw_predictor)
        log_odds = scorer.model.log_odds
        one_row = RowScorer(scorer, log_odds) if log_odds else None
        histories = {n: RowHistory(n, each) for n, each in scorer.model.inputs.histories.items()}
        known = _COMPILED[model] = _Compiled(parts, scorer, one_row, histories)
    return known


def _parts(model: Any) -> list[Any]:
    if is_pipeline(model):
        return [part for _, step in model.steps for part in (step, *_parts(step))]
    return list(getattr(model, "__dict__", {}).values())


# The command `score`, which writes a block at a time.


def _holds_scores(path: Path) -> bool:
    """Tell whether a table holds an id and our results alone. One with more is the user's."""
    with path.open("rb") as file:
        if path.suffix.lower() == ".parquet":
            names = pq.read_schema(file).names
        else:
            sep = "\t" if path.suffix.lower() == ".tsv" else ","
            names = list(pd.read_csv(file, sep=sep, nrows=0).columns)
    always = {"risk", "unfamiliar"}
    return always <= set(names[1:]) <= always | {"points", "decision", "grade", *REASONS}


SCORES_FILE = FileKind("a file of scores", _holds_scores, may_be_parts=True)


def score_files(path: PathLike, files: Any, out: Path, options: ScoringOptions) -> int:
    """Score the files' applications with a saved model, write the results, and count them."""
    model = Fitted(load_for_scoring(path))
    if out.suffix.lower() not in (".csv", ".tsv", ".parquet"):
        raise InputError(f"The scores' file must end in .csv, .tsv or .parquet, unlike {out}.")
    check_file(out, SCORES_FILE)
    loans, id = read_applications(files, options, model.inputs)
    histories = read_histories(options.history, options.reading, model.inputs)
    loans = with_features(loans, model.inputs, histories)
    scorer = Scorer(model.raw_predictor).with_cutoff(options.cutoff)
    counts: list[Any] = []
    if id in scorer.names:
        raise InputError(f"The id column cannot be called {id!r}, as a result is.")

    def inputs() -> Rows:
        features = find_columns(loans.columns, model.inputs.columns)
        rows = model.raw_rows(loans[features or list(loans.columns[:1])])
        return rows if id is None else with_column(rows, ID, loans[id])

    def blocks() -> Iterator[pd.DataFrame]:
        for block, found in stream_objects(scorer.scores_and_counts, inputs):
            counts[:] = [add_up([*counts, found])]
            # Words travel as categories, which Parquet would keep unless they are made text.
            words = block.select_dtypes("category") if out.suffix.lower() == ".parquet" else []
            yield block.astype(dict.fromkeys(words, TEXT))

    in_parts = is_remote(out) and out.suffix.lower() == ".parquet" and loans.npartitions > 1
    in_parts = in_parts and workers_reach(out)
    with (whole_parts if in_parts else whole_file)(out, SCORES_FILE) as draft, step("Scoring"):
        if in_parts:
            write = partial(_write_part, scorer, id, draft)
            counts = [tally(unboxing(unchanged), lambda: with_positions(write, inputs(), _BOX))]
        else:
            write_blocks(numbered(blocks(), id), draft)
        if not counts or not (rows := counts[0][0].rows):
            raise InputError("There are no rows to score.")
        scorer.judge(*counts[0])
    return rows


_BOX = pd.Series([], dtype=object)


def _write_part(
    scorer: Scorer, id: str | None, folder: Path, block: pd.DataFrame, rows: np.ndarray
) -> pd.Series:
    """Write a block's scores from its worker, under a name that sorts in the order of the rows."""
    scores, counts = scorer.scores_and_counts(block if id else with_columns(block, {ID: rows}))
    if len(rows):
        scores = scores.astype(dict.fromkeys(scores.select_dtypes("category"), TEXT))
        with (folder / f"rows-{rows[0]:012}.parquet").open("wb") as file:
            scores.rename(columns={ID: id or "row"}).to_parquet(file, index=False)
    return pd.Series([counts], dtype=object)
