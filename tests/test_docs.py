"""The examples in the docs, and the notebooks, run as they are written."""

import inspect
import re
import runpy
import shlex
import shutil
from pathlib import Path

import nbformat
import pytest
from helpers import ROOT
from matplotlib import pyplot
from nbclient import NotebookClient

import loan_analytics as la
from loan_analytics.cli import main

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
EXAMPLE = re.compile(r"```(sh|python|toml)\n(.*?)```(?:\n\n```text\n(.*?)```)?", re.S)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if EXAMPLE.search(page.read_text("utf-8"))],
    ids=lambda p: p.stem,
)
def test_examples_print_what_they_show(
    page, forked_workers, blank_charts, tmp_path, monkeypatch, capsys
):
    samples = shutil.ignore_patterns("application_*")  # the real table, if it was downloaded
    shutil.copytree(ROOT / "data", tmp_path / "data", ignore=samples)
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": __name__}
    for language, code, shown in EXAMPLE.findall(page.read_text("utf-8")):
        if language == "python":
            exec(code, namespace)
        elif language == "toml":
            name, _, text = code.removeprefix("# ").partition("\n")
            assert not Path(name).exists() or Path(name).read_text("utf-8") == text
            Path(name).write_text(text, "utf-8")
        else:
            for line in code.replace("\\\n", "").splitlines():
                assert main(shlex.split(line)[1:]) == 0
        assert " ".join(shown.split()) in " ".join(capsys.readouterr().out.split())
    pyplot.close("all")


def test_the_reference_is_current():
    written = runpy.run_path(ROOT / "docs" / "make_reference.py")["reference"]()
    assert (ROOT / "docs" / "reference.md").read_text("utf-8") == written, (
        "run docs/make_reference.py"
    )


@pytest.mark.parametrize("page", PAGES + NOTEBOOKS, ids=lambda p: p.stem)
def test_links_lead_somewhere(page):
    for file, part in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M) if part else []
        assert not part or part in [
            re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles
        ]


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda p: p.stem)
def test_notebook(path, scheduler, tmp_path, monkeypatch):
    if path != NOTEBOOKS[0]:  # one is enough to show that a notebook can start its own cluster
        monkeypatch.setenv("DASK_SCHEDULER_ADDRESS", scheduler)
    notebook = nbformat.read(path, 4)
    kept = outputs_of(notebook)
    (tmp_path / "data").symlink_to(ROOT / "data")
    (tmp_path / "notebooks").mkdir()
    NotebookClient(notebook, timeout=300).execute(cwd=tmp_path / "notebooks")
    assert kept == outputs_of(notebook) != []


def outputs_of(notebook):
    """Give what is printed, and the kinds of all that is displayed."""
    found = []
    for cell in notebook.cells:
        outputs = cell.get("outputs", [])
        found += "".join(each.text for each in outputs if each.get("name") == "stdout").split()
        found += [kind for each in outputs for kind in sorted(each.get("data", {}))]
    return found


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
