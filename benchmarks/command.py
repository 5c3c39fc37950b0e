"""The whole `run` command from process start, against a pandas and scikit-learn script."""

import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

from harness import FILE, OURS, loan_file, main, report, watch


def typical(command: list[Any]) -> dict[str, Any]:
    runs = [watch(command) for _ in range(3)]
    return runs[0] | {"seconds": statistics.median(run["seconds"] for run in runs)}


def benchmark(file: Path | None) -> None:
    with loan_file(file) as (path, name), tempfile.TemporaryDirectory() as out:
        script = watch([sys.executable, Path(__file__).with_name("plain_script.py"), path, out])
        for flags in (["--model", "knn"], []):
            ours = typical([sys.executable, "-m", OURS, "run", path, "--out", out, *flags])
            title = f"run {' '.join(flags) or 'with all models'}: {name}"
            report(title, {OURS: ours, "plain script (kNN alone)": script})
        sample = Path(__file__).parents[1] / "data" / "sample.csv"
        ours = typical(
            [sys.executable, "-m", OURS, "run", sample, "--out", out, "--model=scorecard"]
        )
        floor = typical([sys.executable, "-c", "import dask.dataframe, distributed"])
        report("run --model scorecard: sample.csv", {OURS: ours, "importing dask": floor})


if __name__ == "__main__":
    main(benchmark, file=FILE)
