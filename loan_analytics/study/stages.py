"""Write each stage of the kNN job as a file."""

from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from loan_analytics.cluster.alignment import with_column
from loan_analytics.cluster.computing import stream
from loan_analytics.core.output import write_blocks, write_rows
from loan_analytics.counts.census import Census
from loan_analytics.study.holdout import Predictions
from loan_analytics.study.loading import Subset

STAGE_FILES = [
    "default_counts.tsv",
    "weekday_counts.tsv",
    "min_max.tsv",
    "scaled_train.parquet",
    "scaled_test.parquet",
    "predicted.tsv",
]


def write_stages(
    folder: Path,
    census: Census,
    scaler: Any,
    sides: tuple[Subset, Subset],
    predictions: Predictions,
) -> None:
    """`predictions` are those of the one model."""
    defaults, weekdays, extremes, *scaled, predicted = (folder / name for name in STAGE_FILES)
    for counts, path in ((census.default_counts, defaults), (census.weekday_counts, weekdays)):
        write_rows(pd.DataFrame(counts.items()), path, "\t", header=False)
    ranges = {"column": scaler.feature_names_in_, "min": scaler.data_min_, "max": scaler.data_max_}
    write_rows(pd.DataFrame(ranges), extremes, "\t")
    id_name, target = predictions.id, predictions.target
    for side, path in zip(sides, scaled, strict=True):
        X = scaler.transform(side[list(scaler.feature_names_in_)])
        blocks = stream(partial(with_column, X, target, side[target]))
        write_blocks((block.reset_index(names=id_name) for block in blocks), path)
    with predicted.open("w", encoding="utf-8", newline="") as file:
        for block in predictions.blocks():
            labels = block[[id_name]].assign(predicted=(block.iloc[:, -1] > 0.5).astype(int))
            write_rows(labels, file, "\t", header=False)
