from unittest import mock

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from helpers import cuts, partitioned
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB

import loan_analytics as la
from loan_analytics.bayes import word_counts
from loan_analytics.bayes.pieces import numbered_pieces

EXAMPLE = "1:B,C,D,F,E,L\n0:A,C,E,K\n1:F,A,D,I\n"
VECTORIZERS = {
    "words": {},
    "characters": {"analyzer": "char", "ngram_range": (1, 2)},
    "commas": {
        "analyzer": lambda t: [w.strip() for w in t.replace("，", ",").split(",") if w.strip()]
    },
}


@pytest.mark.parametrize("blocksize", [5, None])
@pytest.mark.parametrize(
    "text",
    [
        EXAMPLE,
        "\ufeff 1 ： B ，C, D,F,E,L,\r\n\r\n0:A,C,,E,K\r\n  \r\n1:F,A,D,I:J",
        EXAMPLE.replace("\n", "\r"),
    ],
)
def test_the_worked_example(write, text, blocksize):
    documents = la.read_documents(write(text), blocksize=blocksize)
    model = la.NaiveBayes(tokens="commas").fit(documents["text"], documents["label"])
    assert model.words_per_label_.to_dict() == {"0": 4, "1": 10} and model.vocabulary_size_ == 9
    table = model.word_probabilities().fillna("absent").set_index(["label", "word"])["probability"]
    assert (table["1", "D"], table["0", "A"], table["0", "absent"]) == (3 / 19, 2 / 13, 1 / 13)
    new = la.read_documents(write("A,D,V,C\n", "new.txt"), labelled=False)["text"]
    assert model.predict_proba(new)["1"].compute().item() == pytest.approx(0.6578, abs=5e-5)
    model.set_params(prior="words", unknown="smooth").fit(documents["text"], documents["label"])
    assert model.predict_proba(["A,D,V,C"])[0, 1] == pytest.approx(0.6217, abs=5e-5)


@pytest.mark.parametrize("tokens", VECTORIZERS)
@given(
    texts=st.lists(
        st.text("abAB_1 ,，.\t\néÉß好吃İΣσ²\u0301\u00a0😀", max_size=25).filter(str.strip),
        min_size=6,
        max_size=14,
    ),
    alpha=st.sampled_from([0.1, 1]),
    shares=cuts,
)
def test_equals_scikit_learn(tokens, texts, alpha, shares):
    texts = pd.Series(["ab", *texts])
    train = texts[:-2]
    labels = pd.Series(
        np.arange(len(train)) * 3 // len(train)
    )  # sorted, so partitions lack classes
    vectorizer = CountVectorizer(**VECTORIZERS[tokens]).fit(train)
    expected = MultinomialNB(alpha=alpha).fit(vectorizer.transform(train), labels)
    model = la.NaiveBayes(tokens=tokens, alpha=alpha)
    model.fit(partitioned(train, shares), partitioned(labels, shares))
    assert set(model.word_probabilities()["word"].dropna()) == set(vectorizer.vocabulary_)
    found = model.predict_proba(partitioned(texts, shares)).compute()
    np.testing.assert_allclose(
        found, expected.predict_proba(vectorizer.transform(texts)), atol=1e-9
    )


@pytest.mark.parametrize("tokens", VECTORIZERS)
def test_blank_and_long_documents(client, tokens):
    texts, labels = (
        pd.Series(["late fee", "thank you", "thank you"]),
        pd.Series(["bad", "ok", "ok"]),
    )
    model = la.NaiveBayes(tokens=tokens).fit(partitioned(texts), partitioned(labels))
    new = partitioned(pd.Series(["", None, "  ", "late fee," * 50_000]))
    np.testing.assert_allclose(model.predict_proba(new)["bad"].compute(), [1 / 3] * 3 + [1])
    assert model.predict(new).compute().tolist() == ["ok", "ok", "ok", "bad"]


def test_bad_input(write):
    documents = la.read_documents(write(EXAMPLE))
    with pytest.raises(la.InputError, match=r"vocabulary is empty.*'commas'"):
        la.NaiveBayes().fit(documents["text"], documents["label"])
    with pytest.raises(la.InputError, match="alpha"):
        la.NaiveBayes(alpha=0).fit(["aa", "bb"], [0, 1])
    for line in ("A,B", " :A"):
        with pytest.raises(la.InputError, match=r"table.csv, line 5: .* has no label"):
            la.read_documents(write(f"{EXAMPLE}\n{line}\n"), blocksize=9).compute()


def test_the_command_shows_each_stage_and_reuses_its_model(cli, write, tmp_path):
    new, out = write("A,D,V,C\n=K\n", "new.txt"), tmp_path / "out"
    status, printed, _ = cli(
        "bayes", write(EXAMPLE, "train.txt"), "--predict", new, "--per-word", "--out", out
    )
    assert status == 0 and "1\t10\tD, F" in printed

    def stage(name):
        return pd.read_csv(out / f"{name}.tsv", sep="\t")

    assert stage("words_per_label")["words"].tolist() == [4, 10]
    assert stage("vocabulary_size").iloc[0, 0] == 9
    assert len(stage("word_probabilities")) == 4 + 8 + 2
    assert stage("predictions")["P(1)"].tolist() == pytest.approx([0.6578, 2 / 3], abs=5e-5)
    assert stage("predictions")["text"].tolist() == ["A,D,V,C", "'=K"]
    alone = stage("per_word").set_index("word")
    assert alone.loc["D"].tolist() == pytest.approx([1, np.log(2 * (3 / 19) / (1 / 13))])
    assert alone.loc["V"].tolist() == pytest.approx([1, np.log(2)])
    assert "0.6577" in cli("bayes", out / "bayes.model", "--predict", new)[1]


def test_the_command_on_a_table(cli, write):
    path = write("note,kind\n" + "late again,bad\nall paid,ok\npaid early,ok\nno label,\n" * 40)
    status, printed, notes = cli(
        "bayes", path, "--text", "note", "--target", "kind", "--test-size", 0.2
    )
    assert status == 0 and "40 document(s) have no label" in notes
    assert (
        "Accuracy: 1.0000; majority baseline, always ok" in printed
        and "F1 of bad: 1.0000" in printed
    )


@pytest.mark.parametrize("tokens", ["words", "commas"])
@given(st.lists(st.text("ab ,\n，é\0", max_size=40), min_size=1, max_size=30), st.integers(0, 3))
def test_the_compiled_cut_gives_the_words_of_arrows(tokens, texts, skipped):
    texts = pd.Series([*texts, "a" * 9, "b" + "a" * 8, "a" * 8, "a" * 9])[skipped:]

    def counted(compiled_from):
        with mock.patch.object(word_counts, "_COMPILED_FROM_BYTES", compiled_from):
            bag = word_counts.tokenise(texts, tokens)
        table = pd.DataFrame(
            (bag.pieces @ bag.piece_words).toarray(), columns=bag.words.to_pylist()
        )
        return table.sort_index(axis=1)

    pd.testing.assert_frame_equal(counted(0), counted(10**9))


def test_the_compiled_cut_outgrows_its_first_table():
    words = [f"word-{n}" for n in range(200_000)]
    numbers, _, found = numbered_pieces(pa.array([",".join(words)] * 2, pa.large_string()), b",")
    assert found.to_pylist() == words and numbers.tolist() == [*range(len(words))] * 2
