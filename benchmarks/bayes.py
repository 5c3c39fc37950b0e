"""Naive Bayes fit plus predict against CountVectorizer with MultinomialNB, and its memory."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from harness import OURS, in_fresh_process, main, report, timed

CHECKED = 200


def write_corpus(path: Path, documents: int, vocabulary: int, labels: int, skew: float) -> None:
    """Documents of 20 words, whose frequencies fall as 1 / rank ** skew."""
    rng = np.random.default_rng(0)
    shares = np.arange(1, vocabulary + 1) ** -skew
    classes = rng.integers(labels, size=documents)
    numbers = rng.choice(vocabulary, (documents, 20), p=shares / shares.sum())
    numbers[:, 0] = (numbers[:, 0] + classes) % vocabulary
    words = pa.array([f"w{number}" for number in range(vocabulary)]).take(numbers.ravel())
    texts = pc.binary_join(
        pa.FixedSizeListArray.from_arrays(words, 20).cast(pa.list_(pa.string())), ","
    )
    with path.open("w") as file:
        file.writelines(f"{c}:{text}\n" for c, text in zip(classes, texts.to_pylist(), strict=True))


def ours(file: str, tokens: str, cluster: dict[str, Any]) -> tuple[float, Any]:
    import loan_analytics as la

    with la.connect(**cluster):
        documents = la.read_documents(file)
        if tokens == "words":
            documents["text"] = documents["text"].str.replace(",", " ")
        documents = documents.persist()
        texts, model = documents["text"], la.NaiveBayes(tokens=tokens)
        seconds, _ = timed(lambda: model.fit(texts, documents["label"]).predict(texts).compute())
        return seconds, model.predict_proba(texts.head(CHECKED)).tolist()


def with_sklearn(file: str, tokens: str) -> tuple[float, Any]:
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.naive_bayes import MultinomialNB
    from sklearn.pipeline import make_pipeline

    lines = pd.Series(Path(file).read_text().splitlines()).str.split(":", n=1, expand=True)
    texts = (lines[1].str.replace(",", " ") if tokens == "words" else lines[1]).tolist()
    labels = lines[0].to_numpy(dtype=str)
    analyzer = "word" if tokens == "words" else lambda text: text.split(",")
    model = make_pipeline(CountVectorizer(analyzer=analyzer), MultinomialNB())
    seconds, _ = timed(lambda: model.fit(texts, labels).predict(texts), lambda: None)
    return seconds, model.predict_proba(texts[:CHECKED]).tolist()


def benchmark(file: Path | None) -> None:
    with tempfile.TemporaryDirectory() as folder:
        generated = Path(folder) / "documents.txt"
        name = file.name if file else "1,000,000 generated documents of 20 words, V = 50,000"
        if file is None:
            write_corpus(generated, 1_000_000, 50_000, labels=2, skew=1.0)
        for tokens in ("commas", "words"):
            runs = {
                OURS: in_fresh_process(ours, file or generated, tokens, {}),
                "scikit-learn": in_fresh_process(with_sklearn, file or generated, tokens),
            }
            np.testing.assert_allclose(
                runs[OURS]["result"], runs["scikit-learn"]["result"], atol=1e-9
            )
            report(f"Naive Bayes, {tokens}: {name}; probabilities agree", runs)
        write_corpus(generated, 500_000, 1_000_000, labels=77, skew=0.0)
        small = {"n_workers": 1, "threads_per_worker": 1, "memory_limit": "2GB"}
        runs = {OURS: in_fresh_process(ours, generated, "commas", small)}
        report("Naive Bayes on one 2 GB worker: 500,000 documents, 77 labels, V = 1,000,000", runs)


if __name__ == "__main__":
    main(benchmark, file={"nargs": "?", "type": Path, "help": "lines of label:word,word,…"})
