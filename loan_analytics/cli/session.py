"""What all commands do around their job: connect, and tell notes. It imports nothing slow."""

from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import loan_analytics as la
from loan_analytics.errors import check_whole
from loan_analytics.notes import remark


@contextmanager
def connect(flags: Namespace) -> Iterator[None]:
    from loan_analytics.cluster.watching import blaming_a_lost_scheduler

    if flags.workers is None:
        client = la.connect(flags.scheduler)
    else:
        check_whole("--workers", flags.workers, 1)
        client = la.connect(n_workers=flags.workers)
    with client, blaming_a_lost_scheduler(client):
        yield


def tell(notes: Iterable[str]) -> None:
    remark(*notes)
