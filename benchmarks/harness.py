"""Run each contender in a fresh process, and print times, ratios and peak memory."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

OURS = "loan_analytics"
FULL_SIZE = 307_511
_LONG_SECONDS = 15


def timed(work: Callable[[], Any], warm_up: Callable[[], Any] | None = None) -> tuple[float, Any]:
    """The median of five runs after a warm-up, or of as many as fit in 15 seconds."""
    (warm_up or work)()
    times: list[float] = []
    while len(times) < 5 and sum(times) < _LONG_SECONDS:
        started = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - started)
    return statistics.median(times), result


def watch(command: list[Any]) -> dict[str, Any]:
    """Run a command. Its peak memory is sampled: of all its processes, and of its own."""
    with tempfile.TemporaryFile("w+") as output:
        started = time.perf_counter()
        process = psutil.Popen(list(map(str, command)), stdout=output, text=True)
        together = own = 0
        while process.poll() is None:
            with suppress(psutil.Error):
                sizes = [p.memory_info().rss for p in (process, *process.children(recursive=True))]
                together, own = max(together, sum(sizes)), max(own, sizes[0])
            with suppress(psutil.TimeoutExpired):
                if process.wait(0.2):
                    raise subprocess.CalledProcessError(process.returncode, command)
        seconds = time.perf_counter() - started
        output.seek(0)
        return {"seconds": seconds, "peak": together, "own": own, "output": output.read()}


def in_fresh_process(function: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
    """`function` belongs to the running script, and returns seconds and a result for checking."""
    call = json.dumps([function.__name__, *arguments], default=str)
    watched = watch([sys.executable, sys.argv[0], "--call", call])
    seconds, result = json.loads(watched["output"].splitlines()[-1])
    return watched | {"seconds": seconds, "result": result}


def report(title: str, runs: dict[str, dict[str, Any]]) -> None:
    print(f"\n{title}")
    for name, run in runs.items():
        ratio = "" if name == OURS else f"{run['seconds'] / runs[OURS]['seconds']:6.2f} x our time"
        print(
            f"  {name:26}{run['seconds']:8.2f} s {run['peak'] / 1e9:6.2f} GB  {ratio}", flush=True
        )


def main(benchmark: Callable[..., None], **options: dict[str, Any]) -> None:
    if sys.argv[1:2] == ["--call"]:
        name, *arguments = json.loads(sys.argv[2])
        print(json.dumps(getattr(sys.modules["__main__"], name)(*arguments)))
        return
    parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
    for name, settings in options.items():
        parser.add_argument(
            name.replace("_", "-") if "nargs" in settings else f"--{name}", **settings
        )
    benchmark(**vars(parser.parse_args()))


FILE = {
    "nargs": "?",
    "type": Path,
    "help": "a CSV with SK_ID_CURR and TARGET (default: make_loans)",
}


@contextmanager
def loan_file(file: Path | None, rows: int = FULL_SIZE) -> Iterator[tuple[Path, str]]:
    """The file and its name, or a generated one."""
    if file is not None:
        yield file, file.name
        return
    import loan_analytics as la

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "loans.csv"
        for block in la.make_loans(rows).partitions:
            block.compute().to_csv(path, mode="a", header=not path.exists(), index=False)
        yield path, f"make_loans({rows})"
