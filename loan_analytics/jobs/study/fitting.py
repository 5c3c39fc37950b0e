"""Fit the study's models on the training rows."""

from functools import partial
from typing import Any

from sklearn.pipeline import make_pipeline

from loan_analytics.binning.learning import learn_binning
from loan_analytics.book.min_max_scaler import MinMaxScaler
from loan_analytics.cluster.partitions import Rows, meta_of, transform_blocks
from loan_analytics.columns import LABEL, blank_out, is_numeric, spell
from loan_analytics.errors import InputError
from loan_analytics.jobs.study.options import Options
from loan_analytics.models.additive.binned_bayes import BinnedBayes
from loan_analytics.models.additive.scorecard import Scorecard
from loan_analytics.models.binned_rows import BinnedRows
from loan_analytics.models.neighbours.knn import KNNClassifier
from loan_analytics.models.neighbours.risk_knn import RiskKNN


class Fitter:
    """Bins the training rows once, for all the models that need it."""

    def __init__(
        self, train: Rows, features: list[str], options: Options, blanked: dict[str, list[str]]
    ) -> None:
        """`blanked` holds the special codes that reading has already turned into blanks."""
        self._train, self._features, self._options = train, features, options
        self._codes = {n: c for n, c in options.special_codes.items() if n in features}
        self._blanked = blanked
        self._rows = train[[*features, options.target]].rename(columns={options.target: LABEL})
        self.binning = learn_binning(self._rows, None, self._codes)
        self._binned: BinnedRows | None = None
        self.numeric = [name for name in features if is_numeric(meta_of(train)[name].dtype)]

    def fit(self, name: str) -> Any:
        options, codes = self._options, self._codes or None
        if name == "knn":
            return self._fit_knn()
        model = {
            "binned-bayes": BinnedBayes(special_codes=codes),
            "scorecard": Scorecard(special_codes=codes),
            "risk-knn": RiskKNN(
                max_rows=options.max_index_rows, seed=options.seed, special_codes=codes
            ),
        }[name]
        self._binned = self._binned or BinnedRows.of(self._rows, self.binning)
        model._learn_columns(self._train[self._features])
        model._reading = self._reading(self._features, self._blanked)
        return model._fit_binned(self._binned)

    def _fit_knn(self) -> Any:
        if not self.numeric:
            raise InputError("knn needs columns of numbers, and there is none. Try scorecard.")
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
        scaler._reading = self._reading(self.numeric, codes)
        knn = KNNClassifier(self._options.neighbors)
        return make_pipeline(
            scaler, knn.fit(scaler.transform(X), self._train[self._options.target])
        )

    def _reading(self, columns: list[str], codes: dict[str, list[str]]) -> dict[str, Any]:
        own = {name: codes[name] for name in columns if name in codes}
        return {"special_codes": own, "id": self._options.id}
