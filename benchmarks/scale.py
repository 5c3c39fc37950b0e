"""`run` at the full size and at ten times that, on two workers of 2 GB each."""

import resource
import sys
import tempfile
from pathlib import Path
from typing import Any

from harness import FILE, FULL_SIZE, OURS, loan_file, main, watch

import loan_analytics as la

CASES = [["knn", "scorecard"], ["scorecard", "binned-bayes"], []]


def peak_bytes() -> int:
    status = Path("/proc/self/status")
    if not status.exists():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return 1024 * int(status.read_text().partition("VmHWM:")[2].split()[0])


def measure(name: str, command: list[Any]) -> float:
    with la.connect(n_workers=2, memory_limit="2GB") as client:
        workers = set(client.nthreads())
        run = watch([sys.executable, "-m", OURS, *command, "--scheduler", client.scheduler.address])
        peaks = client.run(peak_bytes)
    print(
        f"  {name:26}{run['seconds']:8.1f} s   client {run['own'] / 1e9:.2f} GB   largest worker "
        f"{max(peaks.values()) / 1e9:.2f} GB   restarts {len(workers - set(peaks))}",
        flush=True,
    )
    return run["seconds"]


def benchmark(file: Path | None, larger: Path | None) -> None:
    with (
        loan_file(file) as full,
        loan_file(larger, 10 * FULL_SIZE) as tenfold,
        tempfile.TemporaryDirectory() as out,
    ):
        for models in CASES:
            print(f"\nrun with {' and '.join(models) or 'all models'}, on two workers of 2 GB")
            flags = ["--out", out, *(f"--model={model}" for model in models)]
            small, large = (measure(name, ["run", path, *flags]) for path, name in (full, tenfold))
            print(f"  The larger takes {large / small:.1f} times as long.")


if __name__ == "__main__":
    main(benchmark, file=FILE, larger=FILE)
