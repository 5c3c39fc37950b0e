"""A validation of files, as the command starts it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from loan_analytics.cluster.origins import origin_of
from loan_analytics.errors import InputError
from loan_analytics.jobs.inputs import first_look, read
from loan_analytics.jobs.validation.options import ValidationOptions
from loan_analytics.jobs.validation.recipe import examine, fitted
from loan_analytics.jobs.validation.result import Validation
from loan_analytics.modelfile.saving import save_model
from loan_analytics.models.recalibration import best_line, check_recalibrates, recalibrated
from loan_analytics.output import check_not_input, check_writable, whole_file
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
        table = first_look(files, reading)  # while it lives, an archive is not unpacked again
        self._reading = origin_of(table).get("options", {})  # without the types that we add
        self._options = options.located(list(table.columns))
        self._loans = read(files, reading, **self._needs(list(table.columns)))

    def run(self) -> Validation:
        """Write the results, and the recalibrated model if one is wanted: both or neither."""
        findings = examine(self._loans, self._options, self._model)
        findings = replace(findings, origin=findings.origin | {"options": self._reading})
        if self._new_model is None or self._model is None:
            result = Validation(findings)
            result.save(self._out)
            return result
        line = best_line(findings.mature.counts)
        result = Validation(replace(findings, line=line))
        with whole_file(self._new_model) as draft:
            save_model(recalibrated(self._model, *line), draft)
            result.save(self._out)
        return result

    def _needs(self, columns: list[str]) -> dict[str, dict[str, Any]]:
        """The model's numbers are read as numbers. The rest is text, so a percent sign shows."""
        types = {name: "id" if name == self._options.by_time else "text" for name in columns}
        if self._model is None:
            return {"dtypes": types}
        own, codes = self._model.inputs.reading(columns)
        return {"dtypes": types | own, "special_codes": codes}

    def _check_new_model(self, path: Path, inputs: list[str]) -> None:
        if self._model is None:
            raise InputError(
                "--recalibrate needs a MODEL. A column of risks cannot be saved as one."
            )
        check_not_input("--recalibrate", path, inputs)
        if path.is_dir() or self._out.resolve().is_relative_to(path.resolve()):
            raise InputError(f"--recalibrate needs the name of a file, and {path} is a folder.")
        check_writable(path.parent)
        check_recalibrates(self._model)
