"""What each command does with its flags. Each imports only what it needs."""

import json
import os
import sys
from argparse import Namespace
from collections.abc import Iterable
from functools import partial
from typing import Any

import loan_analytics as la
from loan_analytics.book.census import find_weekday, take_census
from loan_analytics.book.labels import NAME_TARGET, Outcomes
from loan_analytics.cluster.partitions import Rows, meta_of
from loan_analytics.columns import READING, find_column, match_column, numeric_codes
from loan_analytics.errors import InputError, check_whole
from loan_analytics.output import check_writable, write_rows
from loan_analytics.progress import step
from loan_analytics.report.terminal import bayes_text, census_text

_DEMO_ROWS = 30_000
_TELLING_WORDS = 8
_STUDY_FLAGS = ["target", "id", "weekday", "bad", "good", "models", "neighbors", "max_index_rows"]
_STUDY_FLAGS += ["test_size", "seed", "stratify", "by_time", "gain", "loss", "keep_stages"]


def counts(flags: Namespace) -> None:
    loans = _read_labelled(flags, {})
    target = find_column(loans.columns, flags.target)
    weekday = find_weekday(loans.columns, flags.weekday)
    outcomes = Outcomes.of(flags.bad, flags.good)
    with _connect(flags), step("Counting"):
        census = take_census(loans, target, weekday, outcomes)
    _tell([*_skipped(loans), *census.notes])
    print(json.dumps(census.fields()) if flags.json else census_text(census))


def run(flags: Namespace) -> None:
    # A code that is no number would make its column text, so it is read as a blank.
    words: dict[str, list[str]] = {}
    numbers: dict[str, list[str]] = {}
    for column, code in flags.special_code:
        (numbers if len(numeric_codes([code])) else words).setdefault(column, []).append(code)
    loans = _read_labelled(flags, words)
    options = {name: getattr(flags, name) for name in _STUDY_FLAGS}
    for name in ("features", "drop", "protected", "rates_by"):
        options[name] = _column_names(getattr(flags, name), loans.columns)
    _study(flags, loans, options | {"special_codes": numbers})


def demo(flags: Namespace) -> None:
    options = {
        "protected": "CODE_GENDER",
        "special_codes": {"DAYS_EMPLOYED": 365243},
        "rates_by": ["NAME_EDUCATION_TYPE", "AMT_CREDIT"],
    }
    _study(flags, la.make_loans(_DEMO_ROWS), options)


def score(flags: Namespace) -> None:
    from loan_analytics.jobs.scoring.recipe import Scoring

    inputs = [flags.model, *filter(os.path.exists, flags.files)]
    model = la.load_model(flags.model)
    if flags.out.exists() and any(flags.out.samefile(path) for path in inputs):
        raise InputError(f"--out would overwrite the input {flags.out}. Choose another file.")
    if isinstance(model, la.NaiveBayes):
        raise InputError(f"This model reads texts. Use `bayes {flags.model} --predict FILE`.")
    scoring = Scoring(model, partial(_read, flags, flags.files), flags.id, flags.cutoff, flags.out)
    with _connect(flags):
        rows, warnings = scoring.run()
    _tell([*_skipped(scoring.loans), *warnings])
    print(f"Scored {rows:,} applications into {flags.out}")


def bayes(flags: Namespace) -> None:
    from loan_analytics.jobs.text import recipe as text_study
    from loan_analytics.models.text.word_evidence import telling_words

    notes: list[str] = []

    def read(path: str, training: bool) -> Rows:
        if flags.text is None or (not training and path.lower().endswith(".txt")):
            options = {"encoding": flags.encoding, "blocksize": flags.blocksize}
            return la.read_documents(path, labelled=training, **options)[
                ["label", "text"] if training else ["text"]
            ]
        table = _read(flags, path, dtypes={flags.text: "text"})
        notes.extend(_skipped(table))
        target: Any = flags.target or "TARGET"
        target = target if training else match_column(table.columns, target)
        return text_study.as_documents(table, flags.text, target)

    if flags.target is not None and flags.text is None:
        raise InputError("--target names a table's column, so name its --text column too.")
    given = {n: getattr(flags, n) for n in ("tokens", "alpha", "prior", "unknown")}
    given = {name: value for name, value in given.items() if value is not None}
    train = None
    if flags.train.endswith(".model"):
        model = la.load_model(flags.train)
        if not isinstance(model, la.NaiveBayes):
            raise InputError(f"{flags.train} is a model of loans. Use the score command.")
        if given or flags.test_size is not None:
            raise InputError("A saved model keeps its options. To change them, train again.")
    else:
        model = la.NaiveBayes(tokens="words" if flags.text else "commas").set_params(**given)
        train = read(flags.train, training=True)
    new = None if flags.predict is None else read(flags.predict, training=False)
    if flags.out is not None:
        check_writable(flags.out)

    with _connect(flags):
        marks = {}
        if train is not None:
            marks["held out"] = text_study.fit(model, train, flags.test_size, flags.seed, notes)
        if new is not None and "label" in new.columns:
            marks[flags.predict] = text_study.judge(model, new)
        if flags.out is not None:
            text_study.save(model, new, flags.per_word, flags.out)
        _tell(notes)
        telling = telling_words(model, _TELLING_WORDS)
        print(bayes_text(model.words_per_label_, model.vocabulary_size_, telling, marks))
        if flags.out is not None:
            print(f"\nThe stages and the model are in {flags.out}")
            return
        if new is not None:
            print()
            for position, block in enumerate(text_study.predictions(model, new)):
                write_rows(block, sys.stdout, "\t", header=position == 0)
        if flags.per_word:
            print()
            write_rows(text_study.per_word(model, new), sys.stdout, "\t")


def _study(flags: Namespace, loans: Rows, options: dict[str, Any]) -> None:
    check_writable(flags.out)
    run_study = la.run_study  # imported first, while the workers' imports are under way too
    with _connect(flags):
        study = run_study(loans, **options)
    study.save(flags.out)
    _tell(study.summary["notes"])
    print(f"{study}\n\nThe report is {flags.out / 'report.html'}")


def _connect(flags: Namespace) -> Any:
    if flags.workers is None:
        return la.connect(flags.scheduler)
    check_whole("--workers", flags.workers, 1)
    return la.connect(n_workers=flags.workers)


def _read(flags: Namespace, paths: Any, dtypes: Any = None, special_codes: Any = None) -> Rows:
    return la.read_loans(
        paths,
        blocksize=flags.blocksize,
        sep=flags.sep,
        decimal=flags.decimal,
        encoding=flags.encoding,
        header="infer" if flags.header is None else flags.header,
        dtypes=(dtypes or {}) | dict(flags.type),
        special_codes=special_codes,
    )


def _read_labelled(flags: Namespace, special_codes: dict[str, list[str]]) -> Rows:
    """The label is read as text, so that a stray value gets the message about --bad and --good."""
    dtypes = {flags.target: "text"} | ({} if flags.id is None else {flags.id: "id"})
    try:
        return _read(flags, flags.files, dtypes, special_codes)
    except InputError as error:
        if str(error).startswith(f"There is no column {flags.target!r}"):
            raise InputError(f"{error} {NAME_TARGET}") from None
        raise


def _column_names(given: list[str] | None, columns: Any) -> list[str]:
    """Names may also be joined by commas."""
    lists = ([item] if match_column(columns, item) else item.split(",") for item in given or [])
    return [name for names in lists for name in names if name]


def _skipped(table: Rows) -> list[str]:
    return meta_of(table).attrs[READING]["notes"]


def _tell(notes: Iterable[str]) -> None:
    for note in notes:
        print(f"Note: {note}", file=sys.stderr)
