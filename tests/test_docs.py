"""The examples in the docs, and the notebooks, run as they are written."""

import inspect
import re
import shlex
import shutil

import nbformat
import pytest
from helpers import ROOT
from nbclient import NotebookClient

import loan_analytics as la

PAGES = ["guide", "api", "tapes", "histories", "fine-scorecard", "validation", "lifetime"]
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))


@pytest.mark.filterwarnings("ignore:.* the history")
@pytest.mark.parametrize("page", ["README.md", *(f"docs/{n}.md" for n in PAGES)])
def test_examples(page, cli, forked_workers, blank_charts, tmp_path, monkeypatch):
    (tmp_path / "data").mkdir()
    for name in ("sample", "tape", "applications", "returning", "earlier-loans"):
        shutil.copy(ROOT / "data" / f"{name}.csv", tmp_path / "data")
    shutil.copy(ROOT / "data/returning.toml", tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```(sh|python)\n(.*?)```", (ROOT / page).read_text("utf-8"), re.S)
    assert examples
    namespace = {}
    for language, code in examples:
        if language == "python":
            exec(code, namespace)
        for line in re.findall(r"^loan-analytics (.*)", code, re.M):
            status, _, errors = cli(*shlex.split(line, comments=True))
            assert status == 0, errors


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda p: p.stem)
def test_notebook(path, scheduler, tmp_path, monkeypatch):
    if path != NOTEBOOKS[0]:  # one is enough to show that a notebook can start its own cluster
        monkeypatch.setenv("DASK_SCHEDULER_ADDRESS", scheduler)
    notebook = nbformat.read(path, 4)
    (tmp_path / "data").symlink_to(ROOT / "data")
    (tmp_path / "notebooks").mkdir()
    NotebookClient(notebook, timeout=300).execute(cwd=tmp_path / "notebooks")
    assert any(
        "text/html" in o.get("data", {}) for cell in notebook.cells for o in cell.get("outputs", [])
    )


def public_callables():
    for name in set(la.__all__) - {"Result"}:
        public = getattr(la, name)
        yield name, public
        for member, value in inspect.getmembers(public, inspect.isfunction):
            if value.__module__.startswith("loan_analytics") and not member.startswith("_"):
                yield f"{name}.{member}", value


def test_help_explains_every_parameter_and_result():
    unexplained = []
    for name, public in public_callables():
        doc, signature = inspect.getdoc(public) or "", inspect.signature(public)
        entries = re.findall(r"^([\w*, ]+?)(?: : .*)?\n    \S", doc, re.M)
        explained = {word for entry in entries for word in re.findall(r"\w+", entry)}
        unexplained += [f"{name}({p})" for p in signature.parameters.keys() - explained - {"self"}]
        returns = not inspect.isclass(public) and signature.return_annotation not in (None, "None")
        if returns and "Returns\n-------" not in doc:
            unexplained.append(f"{name} returns")
    assert not unexplained
