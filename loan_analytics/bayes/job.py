"""`run_bayes`: fit, judge and apply naive Bayes, stage by stage."""

from collections.abc import Iterator
from functools import partial
from typing import Any, cast

import pandas as pd
import pyarrow as pa

from loan_analytics.bayes.documents import read_documents
from loan_analytics.bayes.naive_bayes import (
    NaiveBayes,
    commonest_label,
    telling_words,
    word_verdicts,
)
from loan_analytics.bayes.options import TextOptions
from loan_analytics.bayes.word_counts import count_block
from loan_analytics.cluster.alignment import with_column
from loan_analytics.cluster.computing import stream
from loan_analytics.cluster.dask_internals import origin_of
from loan_analytics.cluster.partitions import Rows, as_lazy, tally, transform_blocks
from loan_analytics.core.columns import LABEL, NAME_TARGET, TARGET, find_column, match_column
from loan_analytics.core.errors import InputError
from loan_analytics.core.notes import remark
from loan_analytics.core.options import taking
from loan_analytics.core.progress import step
from loan_analytics.core.values import key_of, to_text
from loan_analytics.counts.census import count_values
from loan_analytics.evaluation.metrics import ClassificationScores, count_pairs
from loan_analytics.jobs.against import loaded
from loan_analytics.jobs.inputs import is_frame, job_notes, table_of
from loan_analytics.jobs.result import Outputs, Result
from loan_analytics.reading.options import DatabaseUrl
from loan_analytics.report.page import Findings
from loan_analytics.split import train_test_split

_TELLING_WORDS, _FEW_LABELS = 8, 10


@taking(TextOptions)
def run_bayes(texts: Any, options: TextOptions) -> Result:
    """Fit naive Bayes on labelled texts, test it and classify new texts, as `bayes` does.

    Parameters
    ----------
    texts : DataFrame, path or NaiveBayes
        Lines of ``label:word,word,…``, or the frame that `read_documents` makes of them. With
        `text`, any table. Or a fitted or saved model, which is then applied to `predict`.
    {options}

    Returns
    -------
    Result
        Its tables are the stages of the count, its one model is "bayes", and its `predictions`
        are those of `predict`.

    Examples
    --------
    >>> calls = pd.DataFrame({"note": ["paid on time", "late again"], "TARGET": ["good", "bad"]})
    >>> run_bayes(calls, text="note", predict=calls[["note"]]).predictions["predicted"].tolist()
    ['good', 'bad']
    """
    with job_notes() as notes:
        new = None if options.predict is None else _read(options.predict, options, training=False)
        tests, training = {}, None
        if isinstance(texts, NaiveBayes) or str(texts).endswith(".model"):
            if not isinstance(model := loaded(texts), NaiveBayes):
                raise InputError(f"{texts} is a model of loans. Use `score`.")
            if options.of_model() or options.test_size is not None:
                raise InputError("A saved model keeps its options. To change them, train again.")
        else:
            model = NaiveBayes(tokens="words" if options.text else "commas")
            training = _read(texts, options, training=True)
            model.set_params(**options.of_model())
            if held_out := fit(model, training, options.test_size, options.seed):
                tests["held out"] = held_out
        if new is not None and "label" in new.columns:
            name = "predict" if is_frame(options.predict) else str(options.predict)
            if {*map(key_of, tally(count_values, new["label"]).index)} & {
                *map(key_of, model.classes_)
            }:
                tests[name] = judge(model, new)
            else:
                remark(f"{name} is not tested on: none of its labels is one of the model's.")
        tables = {
            "words_per_label": model.words_per_label_.reset_index(),
            "vocabulary_size": pd.DataFrame({"vocabulary_size": [model.vocabulary_size_]}),
            "word_probabilities": model.word_probabilities(),
        }
        if options.per_word:
            tables["per_word"] = per_word(model, new)

    outputs = Outputs(
        job="bayes",
        title="Naive Bayes",
        text=_text(model, tests),
        frames={} if new is None else {"predictions.tsv": partial(predictions, model, new)},
        table_file="{}.tsv",
        model_file="{}.model",
    )
    marks = {name: {"accuracy": m.accuracy, "f1": m.f1.mean()} for name, m in tests.items()}
    summary = {"vocabulary_size": int(model.vocabulary_size_), "tests": marks}
    findings = Findings(notes=notes, options=options.shown(), origin=origin_of(training))
    return Result(findings, summary, tables, {"bayes": model}, outputs)


def _read(source: Any, options: TextOptions, training: bool) -> Rows:
    text, reading = options.text, options.reading
    if is_frame(source) and text is None:  # as from `read_documents`
        has_labels = training or "label" in source.columns
        return as_documents(as_lazy(source), "text", "label" if has_labels else None)
    if text is None or (not training and str(source).lower().endswith(".txt")):
        documents = read_documents(source, labelled=training, **reading.shared().changes())
        return documents[["label", "text"] if training else ["text"]]
    if not training and not DatabaseUrl.parse(source):  # the query was for the training texts
        reading = reading.changed(query=None)
    table = as_lazy(table_of(source, reading, {text: "text"}))
    target: Any = options.target or TARGET
    return as_documents(table, text, target if training else match_column(table.columns, target))


def as_documents(table: Rows, text: str, target: str | None) -> Rows:
    """Make documents of two columns of a table, as `read_documents` would give them."""
    documents = table[[find_column(table.columns, text)]]
    documents = documents.rename(columns={documents.columns[0]: "text"})
    if target is None:
        return documents
    labels = table[find_column(table.columns, target, NAME_TARGET)]
    return with_column(documents, "label", transform_blocks(to_text, labels))


def fit(
    model: NaiveBayes, documents: Rows, test_size: float | None, seed: int
) -> ClassificationScores | None:
    """Fit `model`, and with a `test_size` judge it on that share, which it does not see."""
    with step("Counting words"):
        if blanks := tally(count_values, documents["label"]).get("", 0):
            remark(f"{blanks:,} document(s) have no label and are left out.")
            documents = documents.dropna(subset=["label"])
        held_out = None
        if test_size is not None:
            documents, held_out = train_test_split(documents, test_size=test_size, seed=seed)
        model.fit(documents["text"], documents["label"])
    return None if held_out is None else judge(model, held_out)


def judge(model: NaiveBayes, documents: Rows) -> ClassificationScores:
    def predicted() -> Rows:
        return with_column(documents[["label"]], "predicted", model.predict(documents["text"]))

    with step("Testing"):
        pairs = tally(count_pairs, predicted)
    return ClassificationScores.from_pairs(pairs, commonest_label(model))


def predictions(model: NaiveBayes, documents: Rows) -> Iterator[pd.DataFrame]:
    """Yield blocks of `predicted`, a `P(label)` for each label, and the `text`."""
    names = [f"P({name})" for name in model.classes_]
    texts = documents["text"]
    for block in stream(lambda: with_column(cast(Rows, model.predict_proba(texts)), LABEL, texts)):
        text, shares = block.pop(LABEL), block.set_axis(names, axis=1)
        shares.insert(0, "predicted", model.classes_[shares.to_numpy().argmax(axis=1)])
        yield shares.assign(text=text.array)


def per_word(model: NaiveBayes, documents: Rows | None) -> pd.DataFrame:
    """Tabulate the new documents' words first, and then the rest of the vocabulary."""
    words = pa.array([], pa.large_string())
    if documents is not None:
        unlabelled = documents[["text"]].assign(**{LABEL: 0})
        words = tally(partial(count_block, model.tokens), unlabelled).words
    return word_verdicts(model, words)


def _text(model: NaiveBayes, tests: dict[str, ClassificationScores]) -> str:
    lines, telling = ["label\twords\tmost telling"], telling_words(model, _TELLING_WORDS)
    for label, total in model.words_per_label_.items():
        lines.append(f"{label}\t{total}\t{', '.join(telling[str(label)])}")
    lines += ["", f"Distinct words: {model.vocabulary_size_}"]
    for name, mark in tests.items():
        lines += [
            "",
            f"Tested on {mark.documents:,} documents ({name})",
            f"Accuracy: {mark.accuracy:.4f}; majority baseline, always {mark.majority_label}: "
            f"{mark.baseline_accuracy:.4f}",
            f"F1, mean over the labels: {mark.f1.mean():.4f}",
        ]
        if len(mark.f1) <= _FEW_LABELS:
            lines += [f"F1 of {label}: {f1:.4f}" for label, f1 in mark.f1.items()]
    return "\n".join(lines)
