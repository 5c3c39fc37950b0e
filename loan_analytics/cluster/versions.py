"""Check that a cluster runs the same release of this package as the client."""

from collections.abc import Iterable
from weakref import WeakKeyDictionary

from distributed import Client

import loan_analytics
from loan_analytics.core.errors import InputError

_checked: WeakKeyDictionary[Client, set[str]] = WeakKeyDictionary()


async def check_versions(client: Client, workers: Iterable[str]) -> None:
    """Ask the scheduler and each worker, once each."""

    # Defined here so that it travels by value, to processes that may lack the package.
    def installed() -> str | None:
        try:
            return __import__("loan_analytics").__version__
        except ImportError:
            return None

    checked = _checked.setdefault(client, set())
    versions = {}
    if not checked:
        versions["scheduler"] = await client.run_on_scheduler(installed)
    if new := [address for address in workers if address not in checked]:
        # A worker that dies meanwhile is no version problem.
        versions |= await client.run(installed, workers=new, on_error="ignore")
    wanted = loan_analytics.__version__
    for name, version in versions.items():
        if version != wanted:
            has = f"has loan_analytics {version}" if version else "cannot import loan_analytics"
            who = "The scheduler" if name == "scheduler" else f"Worker {name}"
            raise InputError(
                f"{who} {has}, but this client has {wanted}. Install {wanted} on the scheduler "
                "and on every worker, and restart them."
            )
    checked.update(versions)
