"""Make each command's flags from its options, and turn what was typed back into options."""

import argparse
import re
from typing import Any, NoReturn

import loan_analytics
from loan_analytics.cli.commands import ARGUMENTS, COMMANDS, Command
from loan_analytics.core.errors import InputError
from loan_analytics.core.options import Option, Options
from loan_analytics.core.urls import without_secrets


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        # An abbreviation that works today would break when a flag is added.
        super().__init__(allow_abbrev=False, **settings)

    def error(self, message: str) -> NoReturn:
        message = without_secrets(message)
        self.exit(2, f"loan-analytics: error: {message}. See `{self.prog} --help`.\n")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="loan-analytics", description="Loan-default counts, models and scores.")
    parser.add_argument("--version", action="version", version=loan_analytics.__version__)
    parsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, command in COMMANDS.items():
        own = parsers.add_parser(name, help=command.summary, description=command.summary)
        own.set_defaults(command=command, files=[], model=None, scheduler=None, workers=None)
        for argument in command.arguments:
            own.add_argument(argument.split()[0], **ARGUMENTS[argument])
        own.add_argument("--verbose", action="store_true", help="show dask's log, and tracebacks")
        own.add_argument("--no-progress", action="store_true", help="show no progress bar")
        groups: dict[str | None, Any] = {None: own}
        for each in filter(lambda each: each.flag, command.options.keywords().values()):
            if each.group not in groups:
                groups[each.group] = own.add_argument_group(each.group)
            groups[each.group].add_argument(each.flag, **_settings(each))
        if command.workers_import:
            add = own.add_argument_group("cluster").add_mutually_exclusive_group().add_argument
            add("--scheduler", metavar="ADDRESS", help="use this cluster, such as tcp://host:8786")
            add("--workers", type=int, metavar="N", help="local processes (default: the cores)")
    return parser


def _settings(option: Option) -> dict[str, Any]:
    """A flag that is not typed leaves no trace, so that a config or the default can decide."""
    typed, help = option.typed, option.help.replace("%", "%%")
    settings: dict[str, Any] = {"dest": f"option {option.name}", "default": argparse.SUPPRESS}
    if not typed.placeholder:
        return settings | {"action": argparse.BooleanOptionalAction, "help": help}
    if typed.several == "repeated":
        settings, help = settings | {"action": "append"}, f"{help}; repeatable"
    elif typed.several == "spaced":
        settings |= {"action": "extend", "nargs": "+"}
    elif option.default is not None:
        help += " (needed)" if option.default is ... else f" (default: {option.default})"
    return settings | {"metavar": typed.placeholder, "help": help}


def options_from(flags: argparse.Namespace) -> Options:
    given = {}
    for name, each in flags.command.options.keywords().items():
        if (typed := getattr(flags, f"option {name}", None)) is not None:
            try:
                given[name] = each.typed.parse(typed) if each.typed.parse else typed
            except ValueError as error:
                raise InputError(f"`{name}` takes {each.typed.placeholder}: {error}.") from None
    if "model if any" in flags.command.arguments and flags.model is not None:
        if given.keys() & {"risk", "points"} and not flags.model.endswith(".model"):
            flags.files, flags.model = [flags.model, *flags.files], None
        given["model"] = flags.model
    return flags.command.options.given(given)


def with_flags(text: str, command: Command) -> str:
    """Show each option that a message names in backticks as the command's flag for it."""
    flags = {name: each.flag for name, each in command.options.keywords().items()}
    flags |= {"excel": "--excel", "n_workers": "--workers", "n_neighbors": flags.get("neighbors")}
    flags["max_rows"] = flags.get("max_index_rows")
    return re.sub(r"`(\w+)`", lambda found: flags.get(found[1]) or found[0], text)
