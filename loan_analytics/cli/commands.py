"""Each command is a job and some printing. Its job is imported only when it runs."""

import json
import sys
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import loan_analytics as la
from loan_analytics.bayes.options import TextOptions
from loan_analytics.core.options import Options
from loan_analytics.core.overwriting import CONFIG, REPORT, SUMMARY, check_folder
from loan_analytics.core.progress import step
from loan_analytics.core.urls import place
from loan_analytics.deploy.options import ExportOptions, ScoringOptions
from loan_analytics.jobs.options import CountOptions
from loan_analytics.lifetime.options import ForecastOptions, LifetimeOptions, PriceOptions
from loan_analytics.study.options import StudyOptions
from loan_analytics.tapes.options import PortfolioOptions
from loan_analytics.validation.options import ValidationOptions

_DEMO_ROWS = 30_000
_MODELLING = ["cli.warm_worker"]


class Command(NamedTuple):
    summary: str
    options: type[Options]
    run: Callable[[Namespace, Any], str]  # gives the text to print
    arguments: list[str]  # the keys of `ARGUMENTS` that it takes besides its options
    workers_import: list[str]  # ahead of their work; none if it needs no cluster


# What is no option of a job: its input, and where its results go. These are argparse's settings.
_FOLDER = {"type": place, "metavar": "DIR", "help": "the folder for the results"}
ARGUMENTS: dict[str, dict[str, Any]] = {
    "model": {"metavar": "MODEL", "help": "a saved model, such as out/models/scorecard.model"},
    "model if any": {"nargs": "?", "metavar": "MODEL", "help": "a model, unless --risk is given"},
    "files": {"nargs": "+", "metavar": "FILE", "help": "a file, folder, glob or database's URL"},
    "files of texts": {"nargs": 1, "metavar": "TRAIN", "help": "texts, a table or a saved model"},
    "--out folder": _FOLDER | {"required": True},
    "--out if any": _FOLDER,
    "--out demo": _FOLDER | {"default": Path("demo-out")},
    "--out scores": {"type": place, "required": True, "help": "a .csv, .tsv or .parquet file"},
    "--out export": {"type": place, "required": True, "help": "a .sql or .pmml file"},
    "--excel": {"action": "store_true", "help": "also write the tables as a workbook"},
    "--json": {"action": "store_true", "help": "print JSON, and not key<TAB>count lines"},
}


def _saved(flags: Namespace, job: str, files: list[str], run: Callable[[], Any]) -> str:
    """Run a job and save its result. The folder is checked first, so that no work is wasted."""
    from loan_analytics.jobs.result import WORKBOOK, check_workbooks

    if flags.excel:
        check_workbooks()
    check_folder(flags.out, job, [SUMMARY, REPORT, *files, *[WORKBOOK] * flags.excel])
    result = run()
    result.save(flags.out, excel=flags.excel)
    lines = [f"{result}\n", f"The report is {flags.out / REPORT}"]
    if CONFIG in files:
        lines.append(f"To change the study, edit {flags.out / CONFIG} and pass it as --config.")
    return "\n".join(lines)


def _job(name: str, *inputs: Any, options: Options) -> Callable[[], Any]:
    """Call a public job with options that are checked already."""
    return partial(getattr(la, name).__wrapped__, *inputs, options=options)


def _counts(flags: Namespace, options: CountOptions) -> str:
    from loan_analytics.counts.census import census_text, take_census
    from loan_analytics.counts.labels import Outcomes
    from loan_analytics.jobs.inputs import read_labelled

    loans = read_labelled(flags.files, options)
    options = options.located(loans.columns)
    outcomes = Outcomes.from_options(options.bad, options.good)
    with step("Counting"):
        census = take_census(loans, options.target, options.weekday, outcomes)
    return json.dumps(census.fields()) if flags.json else census_text(census)


def _run(flags: Namespace, options: StudyOptions) -> str:
    run = _job("run_study", flags.files, options=options)
    return _saved(flags, "study", [CONFIG, "predictions.parquet"], run)


def _demo(flags: Namespace, _: Options) -> str:
    def run() -> Any:
        result = la.run_study(
            la.make_loans(_DEMO_ROWS),
            protected="CODE_GENDER",
            special_codes={"DAYS_EMPLOYED": 365243},
            rates_by=["NAME_EDUCATION_TYPE", "AMT_CREDIT"],
        )
        result._outputs.command = ["demo"]
        return result

    return _saved(flags, "study", [CONFIG], run)


def _portfolio(flags: Namespace, options: PortfolioOptions) -> str:
    run = _job("run_portfolio", flags.files, options=options)
    text = _saved(flags, "portfolio", ["labels.parquet", "lifetimes.parquet", "open.parquet"], run)
    advice = f"\nFor a behavioural scorecard, see {flags.out / 'behaviour.toml'}"
    return text + advice * (options.every is not None)


def _lifetime(flags: Namespace, options: LifetimeOptions) -> str:
    text = _saved(flags, "lifetime", [CONFIG], _job("run_lifetime", flags.files, options=options))
    return f"{text}\nThe model is {flags.out / 'models/lifetime-scorecard.model'}"


def _forecast(flags: Namespace, options: ForecastOptions) -> str:
    run = _job("run_forecast", flags.model, flags.files, options=options)
    return _saved(flags, "forecast", ["loans.parquet"], run)


def _price(flags: Namespace, options: PriceOptions) -> str:
    run = _job("run_price", flags.model, flags.files, options=options)
    return _saved(flags, "price", ["prices.parquet"], run)


def _validate(flags: Namespace, options: ValidationOptions) -> str:
    text = _saved(flags, "validation", [], _job("validate", flags.files, options=options))
    return text + f"\nThe recalibrated model is {options.recalibrate}" * bool(options.recalibrate)


def _bayes(flags: Namespace, options: TextOptions) -> str:
    from loan_analytics.core.output import write_rows

    run = _job("run_bayes", flags.files[0], options=options)
    if flags.out is not None:
        return _saved(flags, "bayes", ["bayes.model", "predictions.tsv"], run)
    print(result := run())
    for blocks in result._outputs.frames.values():
        print()
        for number, block in enumerate(blocks()):
            write_rows(block, sys.stdout, "\t", header=not number)
    if options.per_word:
        print()
        write_rows(result.tables["per_word"], sys.stdout, "\t")
    return ""


def _score(flags: Namespace, options: ScoringOptions) -> str:
    from loan_analytics.deploy.score import score_files

    rows = score_files(flags.model, flags.files, flags.out, options)
    return f"Scored {rows:,} applications into {flags.out}"


def _export(flags: Namespace, options: ExportOptions) -> str:
    from loan_analytics.modelfile.saving import load_for_scoring

    la.export_model(load_for_scoring(flags.model), flags.out, **dict(options))
    advice = f"\nRun {options.check} on your database: it should return no rows."
    return f"Exported {flags.model} into {flags.out}" + advice * bool(options.check)


_INTO_A_FOLDER = ["files", "--out folder", "--excel"]
COMMANDS = {
    "demo": Command("study made-up loans", Options, _demo, ["--out demo", "--excel"], _MODELLING),
    "counts": Command(
        "count defaults, and applications per weekday",
        CountOptions, _counts, ["files", "--json"], ["reading.loans"],
    ),
    "run": Command(
        "count, split, fit and evaluate models, and report",
        StudyOptions, _run, _INTO_A_FOLDER, _MODELLING,
    ),
    "score": Command(
        "score new applications with a saved model",
        ScoringOptions, _score, ["model", "files", "--out scores"], ["deploy.score"],
    ),
    "export": Command(
        "write a saved card as an SQL query or as PMML",
        ExportOptions, _export, ["model", "--out export"], [],
    ),
    "validate": Command(
        "check a model's ranking, calibration and stability, period by period",
        ValidationOptions, _validate, ["model if any", *_INTO_A_FOLDER], ["validation.blocks"],
    ),
    "portfolio": Command(
        "turn a monthly tape into labels, vintages and roll rates",
        PortfolioOptions, _portfolio, _INTO_A_FOLDER, ["tapes.labels"],
    ),
    "lifetime": Command(
        "fit and test a model of default and repayment in each month of a loan's life",
        LifetimeOptions, _lifetime, _INTO_A_FOLDER, ["lifetime.tables"],
    ),
    "forecast": Command(
        "forecast the losses and the provision of open loans, with a saved lifetime model",
        ForecastOptions, _forecast, ["model", *_INTO_A_FOLDER], ["lifetime.forecast"],
    ),
    "price": Command(
        "give each application its break-even rate and expected profit, with a lifetime model",
        PriceOptions, _price, ["model", *_INTO_A_FOLDER], ["lifetime.pricing"],
    ),
    "bayes": Command(
        "fit naive Bayes on lines of label:word,word,… or on a table of texts",
        TextOptions, _bayes, ["files of texts", "--out if any", "--excel"], ["reading.loans"],
    ),
}  # fmt: skip
