"""The job of `loan-analytics bayes`: fit, judge and apply naive Bayes, stage by stage."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO, Any, cast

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
from loan_analytics.cluster.partitions import Rows, tally, transform_blocks
from loan_analytics.core.columns import LABEL, NAME_TARGET, find_column, match_column
from loan_analytics.core.errors import InputError
from loan_analytics.core.notes import remark
from loan_analytics.core.output import whole_folder, write_blocks, write_rows
from loan_analytics.core.progress import step
from loan_analytics.core.values import key_of, to_text
from loan_analytics.counts.census import count_values
from loan_analytics.evaluation.metrics import ClassificationScores, count_pairs
from loan_analytics.modelfile.saving import load_model, save_model
from loan_analytics.reading.loans import read_table
from loan_analytics.reading.options import DatabaseUrl, ReadingOptions
from loan_analytics.split import train_test_split

FILES = ["words_per_label.tsv", "vocabulary_size.tsv", "word_probabilities.tsv", "bayes.model"]
FILES += ["predictions.tsv", "per_word.tsv"]
_TELLING_WORDS = 8


@dataclass(frozen=True, eq=False)
class Texts:
    """The model, and the documents to train it on and to classify, if there are any."""

    model: NaiveBayes
    training: Rows | None
    new: Rows | None


@dataclass(frozen=True, eq=False, repr=False)
class TextResult:
    """Its predictions are worked out as they are written, so do that before the cluster closes."""

    model: NaiveBayes
    new: Rows | None
    with_words: bool
    tests: dict[str, ClassificationScores | None]

    def save(self, folder: Path) -> None:
        model = self.model
        with step("Writing the results"), whole_folder(folder, "bayes", FILES) as draft:
            totals, size, probabilities, saved, predicted, words = (draft / n for n in FILES)
            write_rows(model.words_per_label_.reset_index(), totals, "\t")
            write_rows(pd.DataFrame({"vocabulary_size": [model.vocabulary_size_]}), size, "\t")
            write_rows(model.word_probabilities(), probabilities, "\t")
            save_model(model, saved)
            if self.new is not None:
                write_blocks(predictions(model, self.new), predicted)
            if self.with_words:
                write_rows(per_word(model, self.new), words, "\t")

    def write_predictions(self, file: IO[str]) -> None:
        if self.new is not None:
            file.write("\n")
            for position, block in enumerate(predictions(self.model, self.new)):
                write_rows(block, file, "\t", header=position == 0)
        if self.with_words:
            file.write("\n")
            write_rows(per_word(self.model, self.new), file, "\t")

    def __repr__(self) -> str:
        model, telling = self.model, telling_words(self.model, _TELLING_WORDS)
        return bayes_text(model.words_per_label_, model.vocabulary_size_, telling, self.tests)


def read_texts(train: str, reading: ReadingOptions, options: TextOptions) -> Texts:
    if train.endswith(".model"):
        model, training = load_model(train), None
        if not isinstance(model, NaiveBayes):
            raise InputError(f"{train} is a model of loans. Use the score command.")
        if options.of_model() or options.test_size is not None:
            raise InputError("A saved model keeps its options. To change them, train again.")
    else:
        model = NaiveBayes(tokens="words" if options.text else "commas")
        model.set_params(**options.of_model())
        training = _read(train, reading, options, training=True)
    if options.predict is None:
        return Texts(model, training, None)
    return Texts(model, training, _read(options.predict, reading, options, training=False))


def classify_texts(texts: Texts, options: TextOptions) -> TextResult:
    tests = {}
    if texts.training is not None:
        tests["held out"] = fit(texts.model, texts.training, options.test_size, options.seed)
    if texts.new is not None and "label" in texts.new.columns:
        labels = tally(count_values, texts.new["label"]).index
        if {*map(key_of, labels)} & {*map(key_of, texts.model.classes_)}:
            tests[str(options.predict)] = judge(texts.model, texts.new)
        else:
            remark(f"{options.predict} is not tested on: none of its labels is one of the model's.")
    return TextResult(texts.model, texts.new, options.per_word, tests)


def _read(path: str, reading: ReadingOptions, options: TextOptions, training: bool) -> Rows:
    text = options.text
    if text is None or (not training and path.lower().endswith(".txt")):
        documents = read_documents(
            path, labelled=training, encoding=reading.encoding, blocksize=reading.blocksize
        )
        return documents[["label", "text"] if training else ["text"]]
    if not training and not DatabaseUrl.parse(path):  # the query was for the training texts
        reading = replace(reading, query=None)
    table = read_table(path, reading, dtypes={text: "text"})
    target: Any = options.target or "TARGET"
    return as_documents(table, text, target if training else match_column(table.columns, target))


def as_documents(table: Rows, text: str, target: str | None) -> Rows:
    """Two columns of a table as `read_documents` would give them."""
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
    """Blocks of `predicted`, a `P(label)` for each label, and the `text`."""
    names = [f"P({name})" for name in model.classes_]
    texts = documents["text"]
    for block in stream(lambda: with_column(cast(Rows, model.predict_proba(texts)), LABEL, texts)):
        text, shares = block.pop(LABEL), block.set_axis(names, axis=1)
        shares.insert(0, "predicted", model.classes_[shares.to_numpy().argmax(axis=1)])
        yield shares.assign(text=text.array)


def per_word(model: NaiveBayes, documents: Rows | None) -> pd.DataFrame:
    """The new documents' words first, and then the rest of the vocabulary."""
    words = pa.array([], pa.large_string())
    if documents is not None:
        unlabelled = documents[["text"]].assign(**{LABEL: 0})
        words = tally(partial(count_block, model.tokens), unlabelled).words
    return word_verdicts(model, words)


_FEW_LABELS = 10


def bayes_text(
    words: pd.Series,
    vocabulary: int,
    telling: dict[str, list[str]],
    marks: dict[str, ClassificationScores | None],
) -> str:
    lines = ["label\twords\tmost telling"]
    lines += [
        f"{label}\t{total}\t{', '.join(telling[str(label)])}" for label, total in words.items()
    ]
    lines += ["", f"Distinct words: {vocabulary}"]
    for name, mark in marks.items():
        if mark is not None:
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
