"""Fit the study's models on the training rows."""

from functools import partial
from typing import Any

from sklearn.pipeline import make_pipeline

from loan_analytics.binning.learning import learn_binning
from loan_analytics.book.min_max_scaler import MinMaxScaler
from loan_analytics.cluster.partitions import Rows, meta_of, transform_blocks
from loan_analytics.columns import LABEL
from loan_analytics.errors import InputError
from loan_analytics.jobs.study.options import StudyOptions
from loan_analytics.models.binned_rows import BinnedRows
from loan_analytics.models.kinds import Kind
from loan_analytics.values.categories import spell
from loan_analytics.values.numbers import is_numeric
from loan_analytics.values.special_codes import blank_out


class Fitter:
    """Bins the training rows once, for all the models that need it."""

    def __init__(
        self, train: Rows, features: list[str], options: StudyOptions, blanked: dict[str, list[str]]
    ) -> None:
        """`blanked` holds the special codes that reading has already turned into blanks."""
        self._train, self._features, self._options = train, features, options
        self._codes = {n: c for n, c in options.special_codes.items() if n in features}
        self._blanked = blanked
        self._rows = train[[*features, options.target]].rename(columns={options.target: LABEL})
        self.binning = learn_binning(self._rows, None, self._codes)
        self._binned: BinnedRows | None = None
        self.numeric = [name for name in features if is_numeric(meta_of(train)[name].dtype)]

    def fit(self, kind: Kind) -> Any:
        model = kind.build(self._options)
        if not kind.binned:
            return self._fit_scaled(kind, model)
        self._binned = self._binned or BinnedRows.of(self._rows, self.binning)
        model.set_params(special_codes=self._codes or None)
        model._learn_columns(self._train[self._features])
        model._note_reading(self._blanked, self._options.id)
        return model._fit_binned(self._binned)

    def _fit_scaled(self, kind: Kind, model: Any) -> Any:
        if not self.numeric:
            raise InputError(f"{kind.name} needs columns of numbers, and there is none.")
        # A distance to a code means nothing, so here codes are blanks.
        codes = {
            name: [*self._blanked.get(name, []), *map(spell, self._codes.get(name, []))]
            for name in self.numeric
            if name in self._blanked or name in self._codes
        }
        X = self._train[self.numeric]
        if codes:
            X = transform_blocks(partial(blank_out, codes=codes), X)
        scaler = MinMaxScaler().fit(X)
        scaler._note_reading(codes, self._options.id)
        model.fit(scaler.transform(X), self._train[self._options.target])
        return make_pipeline(scaler, model)
