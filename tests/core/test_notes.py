import threading

import dask.dataframe as dd
import pandas as pd
import pytest
from simulated_lifetimes import simulate

import loan_analytics as la
from loan_analytics.cluster.partitions import tally
from loan_analytics.core.errors import InputWarning
from loan_analytics.core.notes import collect_notes, remark, warn


def test_warnings_come_first_and_each_note_once():
    with collect_notes() as notes:
        remark("skipped", None, "skipped")
        warn("leaks")
    assert (notes.texts, notes.warnings) == (["leaks", "skipped"], ["leaks"])


def test_outside_a_job_a_remark_is_logged_and_a_warning_names_the_users_line(write, caplog):
    caplog.set_level("WARNING")  # a local cluster silences the handlers that it can reach
    la.read_loans(write("A title\n\na,b\n1,2\n3,4\n"))
    assert "title" in caplog.text
    with pytest.warns(InputWarning, match="repaid early") as caught:
        la.LifetimeScorecard().fit(pd.DataFrame({"x": [1, 2]}), [1, None], age=1)
    assert [each.filename for each in caught] == [__file__]


def test_threads_keep_their_own_notes():
    together, found = threading.Barrier(2), {}

    def work(name):
        with collect_notes() as notes:
            together.wait()
            remark(name)
            together.wait()
        found[name] = notes.texts

    threads = [threading.Thread(target=work, args=(name,)) for name in "ab"]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert found == {"a": ["a"], "b": ["b"]}


@pytest.mark.parametrize("where", ["client", "computes", "tmp_path"])
def test_notes_from_block_steps_arrive_with_the_result(where, request):
    request.getfixturevalue(where)  # a cluster, this thread, or dask's threads

    def count(block):
        warn(f"from {block.iloc[0]}")
        return len(block)

    for _ in range(5):
        with collect_notes() as notes:
            assert tally(count, dd.from_pandas(pd.Series(range(4)), 4)) == 4
        assert sorted(notes.warnings) == [f"from {n}" for n in range(4)]


def test_a_lazy_result_warns_from_a_worker(client):
    past = simulate(2000)
    model = la.LifetimeScorecard().fit(past[["home"]], past["TARGET"], age=past["age"])
    rows = dd.from_pandas(pd.DataFrame({"home": ["own", "rent", "boat"] * 2}), 2)
    with pytest.warns(InputWarning, match="unfamiliar"):
        la.forecast(model, rows, age=1, balance=1, remaining=1, lgd=1).compute()


def test_bayes_tells_of_skipped_files(cli, tmp_path):
    (tmp_path / "a.txt").write_text("1:a,b\n0:c,d\n")
    (tmp_path / "b.log").write_text("1:e\n")
    status, _, errors = cli("bayes", tmp_path)
    assert status == 0 and "skipped files of other kinds: 'b.log'" in errors


def test_verbose_shows_the_traceback_of_an_error(cli, tmp_path):
    quiet, verbose = (
        cli("counts", tmp_path / "none.csv", *flag)[2] for flag in ([], ["--verbose"])
    )
    assert quiet.count("\n") == 1 and verbose.startswith("Traceback") and verbose.endswith(quiet)
