"""Turn the commands and their options into flags, and back. It imports nothing slow."""

import argparse
import pkgutil
from importlib import import_module
from typing import Any, NoReturn, TypeVar

import loan_analytics
from loan_analytics.cli import commands
from loan_analytics.core.options import Options
from loan_analytics.reading.options import without_passwords

Described = TypeVar("Described", bound=Options)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        # An abbreviation that works today would break when a flag is added.
        super().__init__(allow_abbrev=False, **settings)

    def error(self, message: str) -> NoReturn:
        message = without_passwords(message)
        self.exit(2, f"loan-analytics: error: {message}. See `{self.prog} --help`.\n")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="loan-analytics", description="Loan-default counts, models and scores.")
    parser.add_argument("--version", action="version", version=loan_analytics.__version__)
    parsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for _, name, _ in pkgutil.iter_modules(commands.__path__):
        command = import_module(f"{commands.__name__}.{name}")
        own = parsers.add_parser(name, help=command.SUMMARY, description=command.SUMMARY)
        own.set_defaults(command=command)
        command.add_flags(own)
        own.add_argument(
            "--verbose", action="store_true", help="show dask's log, and an error's traceback"
        )
        if command.WORKERS_IMPORT:
            add = own.add_argument_group("cluster").add_mutually_exclusive_group().add_argument
            add("--scheduler", metavar="ADDRESS", help="use this cluster, such as tcp://host:8786")
            add("--workers", type=int, metavar="N", help="local processes (default: the cores)")
    return parser


def add_files(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files", nargs="+", metavar="FILE", help="a file, folder, glob or URL; or a database's"
    )


def add_options(parser: argparse.ArgumentParser, *descriptions: type[Options]) -> None:
    """A flag that is not typed leaves no trace, so that its description decides the default."""
    groups: dict[str | None, Any] = {None: parser}
    for each in (o for options in descriptions for o in options.described() if o.flag):
        if each.group not in groups:
            groups[each.group] = parser.add_argument_group(each.group)
        plain = each.default is None or "action" in each.form.settings
        groups[each.group].add_argument(
            each.flag,
            dest=each.name,
            default=argparse.SUPPRESS,
            help=each.help if plain else f"{each.help} (default: {each.default})",
            **each.form.settings,
        )


def options_from(
    flags: argparse.Namespace, description: type[Described], **stored: Any
) -> Described:
    """A flag that was typed takes the place of a `stored` value."""
    names = [each.name for each in description.described() if each.flag and each.name in flags]
    return description(**stored | {name: getattr(flags, name) for name in names})
