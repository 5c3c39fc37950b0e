"""Copies leave nothing behind, and input that changes is never read as a mix."""

import gc
import gzip
import os
import pickle
import shutil
import socket
import sys
import tempfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import fsspec
import pandas as pd
import pytest

import loan_analytics as la
from loan_analytics.reading.sources import Copy, Scratch

WRITERS = {
    "csv": partial(pd.DataFrame.to_csv, index=False),
    "csv.gz": partial(pd.DataFrame.to_csv, index=False),
    "parquet": pd.DataFrame.to_parquet,
    "xlsx": partial(pd.DataFrame.to_excel, index=False),
    "dta": partial(pd.DataFrame.to_stata, write_index=False),
}


def save(path, digit):
    WRITERS[path.name.partition(".")[2]](pd.DataFrame({"a": [digit] * 500, "b": 0}), path)
    return path


@pytest.mark.parametrize("swap", [os.replace, shutil.copy2])
@pytest.mark.parametrize("ending", WRITERS)
def test_a_file_replaced_while_in_use(tmp_path, ending, swap):
    old, new = save(tmp_path / f"a.{ending}", 1), save(tmp_path / f"b.{ending}", 2)
    shutil.copystat(old, new)
    loans = la.read_loans(old, blocksize=1000)
    assert loans["a"].sum().compute() == 500
    swap(new, old)
    with pytest.raises(la.InputError, match=f"a.{ending} changed while in use"):
        loans.compute()
    assert la.read_loans(old)["a"].sum().compute() == 1000


def test_a_remote_file_replaced_while_in_use():
    store = fsspec.filesystem("memory")
    store.pipe("/swapped/a.csv", b"a,b\n1,2\n")
    loans = la.read_loans("memory://swapped")
    assert len(loans.compute()) == 1
    store.pipe("/swapped/a.csv", b"a,b\n3,4\n")
    with pytest.raises(la.InputError, match="changed"):
        loans.compute()


def test_another_machine_may_hold_its_own_file_at_the_path(tmp_path, monkeypatch):
    for name in "client", "worker":
        (tmp_path / name).mkdir()
        save(tmp_path / name / "a.csv", 1)
    (tmp_path / "data").symlink_to(tmp_path / "client")
    loans = la.read_loans(tmp_path / "data" / "a.csv")
    (tmp_path / "data").unlink()
    (tmp_path / "data").symlink_to(tmp_path / "worker")
    monkeypatch.setattr(socket, "gethostname", lambda: "elsewhere")
    assert len(loans.compute()) == 500
    later = tmp_path / "worker" / "a.csv"
    later.write_bytes(later.read_bytes() + b"2,0\n")
    with pytest.raises(la.InputError, match="changed"):
        loans.compute()


def open_in(folder):
    """Not all descriptors count, since the shared cluster's sockets come and go in this process."""
    targets = [os.path.realpath(entry) for entry in os.scandir("/proc/self/fd")]
    return sum(target.startswith(str(folder)) for target in targets)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_copies_have_no_name_and_share_a_descriptor_that_goes_with_the_frame(
    write, tmp_path, tmp_path_factory, monkeypatch
):
    monkeypatch.setattr(tempfile, "tempdir", str(temporary := tmp_path_factory.mktemp("temporary")))
    for n in range(30):
        write(gzip.compress(b"a,b\n%d,2\n" % n), f"{n}.csv.gz")
    loans = la.read_loans(tmp_path)
    assert loans["a"].compute(scheduler="sync").tolist() == list(range(30))
    assert open_in(temporary) == 1 and not os.listdir(temporary)
    del loans
    gc.collect()
    assert open_in(temporary) == 0


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux shares a file that has no name")
def test_workers_read_the_clients_copy(tmp_path, client):
    loans = la.read_loans(path := save(tmp_path / "a.csv.gz", 1), blocksize=500)
    path.unlink()
    assert loans["a"].sum().compute() == 500


def chunks_of(path):
    return [path.read_bytes()]


def test_a_worker_that_cannot_reach_the_copy_makes_the_same_or_refuses(write):
    def out_of_reach(path):
        return pickle.loads(pickle.dumps(Copy.create("t", partial(chunks_of, path), Scratch())))

    same, other = out_of_reach(write("abcdef")), out_of_reach(write("abcdef"))
    assert same.read(2, 99) == b"cdef"
    write("abcxyz")
    with pytest.raises(la.InputError, match="changed"):
        other.read(2, 99)


@pytest.fixture(params=["whole", "no length", "ranges"])
def server(request, tmp_path):
    """The address of a loopback server of `tmp_path`, and the bytes that it sent."""
    pytest.importorskip("aiohttp")
    sent = []

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            data = (tmp_path / self.path[1:]).read_bytes()
            partly = request.param == "ranges" and "Range" in self.headers
            if partly:
                start, end = map(int, self.headers["Range"][6:].split("-"))
                data = data[start : end + 1]
            self.send_response(206 if partly else 200)
            if request.param != "no length":
                self.send_header("Content-Length", len(data))
            self.end_headers()
            if self.command == "GET":
                sent.append(len(data))
                self.wfile.write(data)

        do_HEAD = do_GET

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as web:
        threading.Thread(target=web.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{web.server_port}", sent
        web.shutdown()


@pytest.mark.parametrize("ending", ["csv", "csv.gz", "parquet", "xlsx"])
def test_web_servers_with_and_without_ranges(request, server, tmp_path, client, ending):
    address, sent = server
    path = save(tmp_path / f"a.{ending}", 1)
    loans = la.read_loans(f"{address}/{path.name}", blocksize=700)
    assert loans["a"].sum().compute() == 500 and loans.npartitions > 2
    if "ranges" not in request.node.callspec.id and sys.platform == "linux":
        assert len(sent) <= 4  # a few looks and one download, and none for each block
