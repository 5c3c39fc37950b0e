"""Reading from and writing to S3, on a mock that listens on loopback."""

import gzip
import json
import subprocess
import sys
import uuid

import pandas as pd
import pytest
import s3fs
from helpers import ROOT, command
from moto.server import ThreadedMotoServer

import loan_analytics as la
from loan_analytics.core import output

pytestmark = pytest.mark.usefixtures("blank_charts")


@pytest.fixture(scope="module")
def store():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    settings = {
        "AWS_ENDPOINT_URL": "http://{}:{}".format(*server.get_host_and_port()),
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_PROXY": "127.0.0.1",
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in settings.items():
            patch.setenv(name, value)
        s3fs.S3FileSystem.clear_instance_cache()
        yield s3fs.S3FileSystem(skip_instance_cache=True, use_listings_cache=False)
    s3fs.S3FileSystem.clear_instance_cache()
    server.stop()


@pytest.fixture
def bucket(store, loans_csv, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    store.mkdir(name := uuid.uuid4().hex)
    store.put(str(loans_csv), f"{name}/loans.csv")
    yield f"s3://{name}"
    assert not list(tmp_path.glob("s3*"))


@pytest.fixture(scope="module")
def study(loans):
    return la.run_study(loans, models="scorecard", cutoff=0.1)


def test_the_cluster_script(store, bucket, cluster, loans, loans_csv):
    cluster.add_worker()
    cluster.add_worker()
    places = [f"{bucket}/*.csv", f"{bucket}/loans.csv", f"{bucket}/out"]
    script = [sys.executable, ROOT / "notebooks" / "cluster_job.py", cluster.address, *places]
    subprocess.run(script, check=True)
    summary = json.loads(store.cat(f"{bucket}/out/study/summary.json"))
    model = f"{bucket}/out/study/models/{summary['recommended']}.model"
    risks = la.score(la.load_model(model), loans)["risk"].tolist()
    assert pd.read_parquet(f"{bucket}/out/scores")["risk"].tolist() == risks

    store.pipe(f"{bucket}/loans.gz", gzip.compress(loans_csv.read_bytes()))
    line = f"score {model} {bucket}/loans.gz --out {bucket}/scores.parquet"
    line += f" --scheduler {cluster.address}"
    for blocksize, parts in ("200kB", range(3, 9)), ("32MB", [1]):  # the second replaces the first
        assert command(line, "--blocksize", blocksize).returncode == 0
        assert len(store.ls(f"{bucket}/scores.parquet")) in parts
        assert la.read_loans(f"{bucket}/scores.parquet")["risk"].compute().tolist() == risks


def test_models_and_exports(store, bucket, study, loans, tmp_path):
    card = study.models["scorecard"]
    la.save_model(card, f"{bucket}/card.model")
    assert la.score(la.load_model(f"{bucket}/card.model"), loans).equals(la.score(card, loans))
    for place in bucket, tmp_path:
        la.export_model(card, f"{place}/card.sql")
    assert store.cat(f"{bucket}/card.sql") == (tmp_path / "card.sql").read_bytes()
    with pytest.raises(la.InputError, match="No such"):
        la.load_model(f"{bucket}/other.model")


def test_a_users_file_is_never_replaced(store, bucket, study):
    store.pipe(f"{bucket}/out/summary.json", b"mine")
    with pytest.raises(la.InputError, match=r"summary\.json"):
        study.save(f"{bucket}/out")
    with pytest.raises(la.InputError, match="overwrite"):
        la.save_model(study.models["scorecard"], f"{bucket}/out/summary.json")
    assert store.cat(store.find(f"{bucket}/out")) == {f"{bucket[5:]}/out/summary.json": b"mine"}


def test_a_half_written_result_does_not_look_whole(store, bucket, study, monkeypatch):
    study.save(out := f"{bucket}/out")
    whole, upload, left = store.find(out), output._upload, iter(range(4))

    def failing(*given):
        if next(left, None) is None:
            raise OSError("The connection was lost.")
        upload(*given)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="lost"):
        patch.setattr(output, "_upload", failing)
        study.save(out)
    assert not store.exists(f"{out}/summary.json") and not store.exists(f"{out}/report.html")
    study.save(out)
    assert store.find(out) == whole
