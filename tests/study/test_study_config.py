import html
import re
import shlex
import tomllib

import numpy as np
import pandas as pd
import pytest

import loan_analytics as la
from loan_analytics.cli import main
from loan_analytics.cli.flags import build_parser, options_from
from loan_analytics.core.options import option
from loan_analytics.jobs.config import config_text
from loan_analytics.reading.options import ReadingOptions
from loan_analytics.study.options import StudyOptions

COLUMNS = ["DAYS_BIRTH", "DAYS_EMPLOYED", "NAME_EDUCATION_TYPE", "AMT_CREDIT", "AMT_INCOME_TOTAL"]
CONFIG = """
models = ["scorecard", "fine-scorecard", "binned-bayes"]
max_columns = 1
drop = ["amt credit"]
special_codes = { DAYS_EMPLOYED = [365243, "none"] }

[reading]
encoding = "cp1252"

[rules."prêt to income"]
ratio = ["amt_credit", "amt_income_total"]
keep = true
edges = [2, 4]
"""


@pytest.fixture(scope="module")
def table(loans, tmp_path_factory):
    path = tmp_path_factory.mktemp("config") / "my loans.csv"
    rows = loans[[*COLUMNS, "TARGET"]].astype({"DAYS_EMPLOYED": object})
    rows.loc[rows.index[::40], "DAYS_EMPLOYED"] = "none"
    rows.replace("Secondary", 'Lycée "B"').to_csv(path, index=False, encoding="cp1252")
    return path


def test_the_reports_command_repeats_the_run(cli, table, write, tmp_path):
    config, out = write(b"\xef\xbb\xbf" + CONFIG.encode(), "a.toml"), tmp_path / "my out"
    assert cli("run", table, "--config", config, "--out", out, "--max-columns", 4)[0] == 0
    text, risks = (
        (out / "config.toml").read_text("utf-8"),
        pd.read_parquet(out / "predictions.parquet"),
    )
    written, card = tomllib.loads(text), pd.read_csv(out / "tables" / "coefficients.csv")
    assert written["max_columns"] == 4 and written["drop"] == ["AMT_CREDIT"] and len(card) > 2
    assert set(written["rules"]) == set(card["column"])
    assert all({"edges", "groups"} & set(rule) for rule in written["rules"].values())

    command = re.search("<pre>(.*)</pre>", (out / "report.html").read_text("utf-8"))[1]
    (out / "predictions.parquet").unlink()
    assert cli(*shlex.split(html.unescape(command))[1:])[0] == 0
    again = pd.read_parquet(out / "predictions.parquet")
    assert again["scorecard"].equals(risks["scorecard"])
    np.testing.assert_allclose(again, risks, atol=1e-9)
    assert (out / "config.toml").read_text("utf-8") == text


def test_every_option_survives_the_file(write):
    options = StudyOptions(
        target='a "b"\n列',
        bad=[np.int64(2), True, "x"],
        by_time="day",
        test_from="2017-01",
        max_index_rows=None,
        special_codes={"a.b": np.array([1.5, 2])},
        grades={"A+": 0.1, "B": 1},
        rules={"x.y]\n": {"groups": [[str(n)] for n in range(40)], "keep": True}},
    )
    reading = ReadingOptions(sep="\t", header=False, storage_options={"secret": "hush"})
    text = config_text(options.changed(reading=reading), "run")
    again = StudyOptions.given({"config": write(text)})
    assert again.changes() == options.changes()
    assert again.reading.changes() == {"sep": "\t", "header": False}
    assert "hush" not in text and "\n# max_columns = N " in text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("max_colums = 8", "`max_colums` is unknown. Did you mean 'max_columns'?"),
        ("test-size = 0.3", "Did you mean 'test_size'?"),
        ('max_columns = "many"', "--max-columns must be a valid integer"),
        ("max_columns = 0\ncutoff = 25", "to 1, not 0. --cutoff must be less than or equal to 1"),
        ('stratify = "perhaps"', "--stratify must be a valid boolean"),
        ("cutoff = true", "--cutoff must be a plain number"),
        ("target = TARGET", "with text in straight"),
        ("seed = 1\nseed = 2", "Cannot overwrite"),
        ("[reading]\nseed = 1", "seed belongs above"),
        ("[rules.DAYS_BIRTH]\nkeep = true\npdo = 40", "pdo belongs above"),
        ('models = ["scorcard"]', "Did you mean 'scorecard'?"),
        ("grades = { A = 0.1, B = 0.5 }", "highest risk is 1"),
        ('test_from = "2017-01"', "needs a column of dates: --by-time"),
        ('weight = "AMT_CREDIT"\nmodels = ["knn"]', "can use --weight"),
        ('benchmark = ["DAYS_BIRHT"]', "--benchmark: There is no column"),
        (
            "[rules.DAYS_BIRTH]\nedge = [1]",
            "`rules.DAYS_BIRTH.edge` is unknown. Did you mean 'edges'?",
        ),
        ("[rules.DAYS_BIRHT]\nkeep = true", "Did you mean 'DAYS_BIRTH'?"),
        ('[rules.x]\nratio = ["TARGET", "AMT_CREDIT"]', "'TARGET' into the models"),
        (
            'protected = "DAYS_BIRTH"\n[rules.x]\nratio = ["DAYS_BIRTH", "AMT_CREDIT"]',
            "and that is protected",
        ),
        ('drop = "DAYS_BIRTH"\n[rules.DAYS_BIRTH]\nkeep = true', "rules.DAYS_BIRTH.keep is true"),
        ("max_columns = 1\nrules.DAYS_BIRTH.keep = true\nrules.AMT_CREDIT.keep = true", "keep 2"),
        ("target = 'é'".encode("cp1252"), "saved as UTF-8"),
        (None, "No such file"),
    ],
)
def test_mistakes_show_before_a_cluster_starts(
    table, write, tmp_path, monkeypatch, capsys, text, message
):
    monkeypatch.setattr("loan_analytics.connect", None)
    config = tmp_path / "none.toml" if text is None else write(text, "a.toml")
    flags = ["--config", config, "--out", tmp_path / "out", "--encoding", "cp1252", "--workers", 1]
    assert main(["run", *map(str, [table, *flags])]) == 2
    error = capsys.readouterr().err
    assert message in error and error.count("\n") == 1


def test_grades_as_flags():
    def grades(typed):
        flags = build_parser().parse_args(["run", "a.csv", "--out=out", "--grades", *typed])
        return list(options_from(flags).grades.items())

    assert grades(["B=1", "A=0.1"]) == grades(["A=0.1,B=1"]) == [("A", 0.1), ("B", 1)]
    for typed in (["A"], ["A=x"], ["A=0.1", "A=1"]):
        with pytest.raises(la.InputError, match="grades"):
            grades(typed)


def test_an_option_of_any_group_reaches_the_file():
    class Later(StudyOptions):
        grouped: int = option(1, "one", group="new")
        loose: int = option(2, "two")

    written = tomllib.loads(config_text(Later(), "run"))
    assert (written["grouped"], written["loose"]) == (1, 2)
