"""A validation of files, as the command starts it."""

import os
from dataclasses import replace
from pathlib import Path

from loan_analytics.columns import find_columns
from loan_analytics.errors import InputError
from loan_analytics.jobs.inputs import read
from loan_analytics.jobs.validation.options import ValidationOptions
from loan_analytics.jobs.validation.recipe import examine, fitted
from loan_analytics.jobs.validation.result import Validation
from loan_analytics.modelfile.saving import save_model
from loan_analytics.models.recalibration import best_line, check_recalibrates, recalibrated
from loan_analytics.output import check_writable, whole_file
from loan_analytics.reading.options import ReadingOptions


class FileValidation:
    """Checks its inputs when made, so that mistakes show before a cluster starts."""

    def __init__(
        self,
        files: list[str],
        out: Path,
        new_model: Path | None,
        reading: ReadingOptions,
        options: ValidationOptions,
    ) -> None:
        check_writable(out)
        self._out, self._new_model, self._model = out, new_model, fitted(options.model)
        if new_model is not None:
            self._check_new_model(new_model, [options.model, *files])
        columns = list(read(files, reading).columns)
        self._options = options = options.located(columns)
        # The risk is read as text so that a percent sign can be seen.
        kinds = {options.by_time: "id"}
        kinds |= dict.fromkeys([options.target, options.grade, options.risk], "text")
        dtypes = {name: kind for name, kind in kinds.items() if name is not None}
        if self._model is None:
            self._loans = read(files, reading, dtypes=dtypes)
            return
        inputs = self._model.inputs
        own = find_columns(columns, inputs.columns)
        dtypes = {name: kind for name, kind in dtypes.items() if name not in own}
        dtypes |= dict.fromkeys(inputs.text, "text")
        self._loans = read(files, reading, dtypes=dtypes, special_codes=inputs.special_codes)

    def run(self) -> Validation:
        """Write the results, and the recalibrated model if one is wanted: both or neither."""
        findings = examine(self._loans, self._options, self._model)
        if self._new_model is None or self._model is None:
            result = Validation(findings)
            result.save(self._out)
            return result
        line = best_line(findings.ripe.sketch)
        result = Validation(replace(findings, line=line))
        with whole_file(self._new_model) as draft:
            save_model(recalibrated(self._model, *line), draft)
            result.save(self._out)
        return result

    def _check_new_model(self, path: Path, inputs: list[str]) -> None:
        if self._model is None:
            raise InputError(
                "--recalibrate needs a MODEL. A column of risks cannot be saved as one."
            )
        if path.exists() and any(os.path.exists(each) and path.samefile(each) for each in inputs):
            raise InputError(
                f"--recalibrate would overwrite the input {path}. Choose another file."
            )
        if path.is_dir() or self._out.resolve().is_relative_to(path.resolve()):
            raise InputError(f"--recalibrate needs the name of a file, and {path} is a folder.")
        check_writable(path.parent)
        check_recalibrates(self._model)
