"""What all commands do around their job: connect, and tell notes. It imports nothing slow."""

import sys
from argparse import Namespace
from collections.abc import Iterable
from typing import Any

import loan_analytics as la
from loan_analytics.errors import check_whole


def connect(flags: Namespace) -> Any:
    if flags.workers is None:
        return la.connect(flags.scheduler)
    check_whole("--workers", flags.workers, 1)
    return la.connect(n_workers=flags.workers)


def tell(notes: Iterable[str]) -> None:
    for note in notes:
        print(f"Note: {note}", file=sys.stderr)
