"""Write reference.md from the options' own descriptions: python docs/make_reference.py"""

import inspect
from pathlib import Path

import loan_analytics as la
from loan_analytics.binning.rules import Rule
from loan_analytics.cli.commands import COMMANDS
from loan_analytics.core.options import Option
from loan_analytics.histories.options import HistoryTable
from loan_analytics.lifetime.options import DriverOptions
from loan_analytics.reading.options import ReadingOptions

OPENING = """# Reference

`make_reference.py` writes this page from what `--help` and `help()` show. An option is a keyword of
its job, a key of its config file and, with dashes, a flag. Each is described where it first occurs.
Commands also take `--scheduler`, `--workers`, `--verbose`, `--no-progress` and, for a folder,
`--excel`.
"""


def line_of(option: Option, has_flags: bool) -> str:
    usual = option.flag in (None, "--" + option.name.replace("_", "-"))
    flag = f" (`{option.flag}`)" if has_flags and not usual else ""
    default = " It is needed." if option.default is ... else ""
    if type(option.default) in (int, float, str):
        default = f" Default: `{option.default}`."
    return f"- `{option.name}`{flag}: {option.sentence}{default}"


def section(title: str, about: str, options: dict[str, Option], seen: set[str]) -> str:
    lines = {
        name: line_of(each, title.islower() or title == "Reading") for name, each in options.items()
    }
    shared = ", ".join(
        f"`{n}`" for n, each in options.items() if lines[n] in seen and each.group != "reading"
    )
    own = [line for line in lines.values() if line not in seen]
    seen.update(own)
    about += f" It also takes {shared}." if shared else ""
    return "\n".join([f"## {title}\n", about, "", *own]).strip() + "\n"


def reference() -> str:
    seen: set[str] = set()
    parts = [
        OPENING,
        section(
            "Reading",
            "Every command that reads a table takes these.",
            ReadingOptions.described(),
            seen,
        ),
    ]
    for name, command in COMMANDS.items():
        about = f"{command.summary[0].upper()}{command.summary[1:]}."
        parts.append(section(name, about, command.options.keywords(), seen))
    for title, about, options in [
        (
            "Rules",
            'These go under `[rules.COLUMN]`. Limits, `blank` and `other` may go under `"*"`.',
            Rule,
        ),
        (
            "Histories",
            "These go under `[history.NAME]`, and all but the last three to `History`.",
            HistoryTable,
        ),
        ("Drivers", "These go to `Driver`, or with `files` under `[economy.NAME]`.", DriverOptions),
    ]:
        parts.append(section(title, about, options.described(), set()))
    names = (f"- `{n}`: {inspect.getdoc(getattr(la, n)).splitlines()[0]}" for n in la.__all__)
    return "\n".join([*parts, "## Python\n\nOnly these names are public.\n", *names]) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("reference.md").write_text(reference(), "utf-8")
