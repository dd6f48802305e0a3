import errno
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import tensorflow as tf

from tfrec.errors import UserError
from tfrec.export.publish import publish
from tfrec.export.versions import add_version, latest, rollback, versions
from tfrec.export.warmup import read_warmup

from . import models


def add(base, content="", keep=None):
    return add_version(base, lambda draft: (draft / "saved_model.pb").write_text(content), keep)


def content(version_dir):
    return (version_dir / "saved_model.pb").read_text()


def test_warm_up_records_hold_whole_requests_and_their_answers(shop_version):
    records = {record.signature: record for record in read_warmup(shop_version)}
    assert set(records) == {"serving_default", "retrieve", "recommend"}
    assert records["recommend"].inputs["k"].tolist() == [0, 0]
    assert records["recommend"].outputs["count"].tolist() == [10, 10]


def test_an_export_that_fails_verification_is_not_published(tmp_path):
    def write(draft):
        models.save_function(draft, tf.function(lambda x: x * 2, jit_compile=True, autograph=False))

    with pytest.raises(UserError, match=r"(?s)not published.*forces XLA"):
        publish(write, tmp_path, models.X_REQUESTS, keep=1)
    assert not list(tmp_path.rglob("*.pb"))


@pytest.mark.parametrize(("requests", "message"), [([], "none: serving_default"), (models.X_REQUESTS * 1001, "1000")])
def test_warm_up_requests_must_suit_the_server(tmp_path, requests, message):
    with pytest.raises(ValueError, match=message):
        publish(models.save_adder, tmp_path, requests, keep=1)


@pytest.mark.parametrize(
    "error",
    [OSError(errno.ENOSPC, "full"), tf.errors.ResourceExhaustedError(None, None, "x; No space left on device")],
)
def test_a_full_disk_changes_nothing(tmp_path, error):
    first = add(tmp_path)

    def write(draft):
        (draft / "part.pb").write_text("")
        raise error

    with pytest.raises(UserError, match="is full"):
        publish(write, tmp_path, models.X_REQUESTS, keep=1)
    assert list(tmp_path.rglob("*.pb")) == [first / "saved_model.pb"]


def test_a_killed_publisher_blocks_nothing_and_its_files_are_cleared(tmp_path):
    program = """
import os, signal, sys, pathlib
from tfrec.export.versions import add_version
add_version(pathlib.Path(sys.argv[1]), lambda draft: ((draft / "part").touch(), os.kill(os.getpid(), signal.SIGKILL)))
"""
    assert subprocess.run([sys.executable, "-c", program, tmp_path]).returncode == -signal.SIGKILL
    assert list(tmp_path.rglob("part")) and versions(tmp_path) == []
    assert add(tmp_path).name == "1"
    assert not list(tmp_path.rglob("part"))


def test_concurrent_publishers_each_get_their_own_number(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        published = list(pool.map(lambda number: add(tmp_path, str(number)), range(16)))
    assert versions(tmp_path) == list(range(1, 17))
    assert [content(folder) for folder in published] == [str(number) for number in range(16)]


def test_numbers_follow_the_destination_and_are_never_reused(tmp_path):
    for name in ("007", "99.tmp"):
        (tmp_path / name).mkdir()
    assert add(tmp_path).name == "8"
    shutil.rmtree(tmp_path / "8")
    assert add(tmp_path).name == "9"


def test_pruning_keeps_the_newest_and_touches_nothing_else(tmp_path):
    (tmp_path / "notes").mkdir()
    for _ in range(11):
        add(tmp_path, keep=3)
    assert versions(tmp_path) == [9, 10, 11]
    assert len(list(tmp_path.rglob("*.pb"))) == 3
    assert (tmp_path / "notes").exists()
    with pytest.raises(UserError, match="At least one"):
        add(tmp_path, keep=0)


def test_each_rollback_goes_further_back_under_a_new_number(tmp_path):
    for model in "abc":
        add(tmp_path, model)
    assert [content(rollback(tmp_path)) for _ in range(2)] == ["b", "a"]
    with pytest.raises(UserError, match="no version from before version 1"):
        rollback(tmp_path)
    assert content(rollback(tmp_path, to=2)) == "b"
    add(tmp_path, "d")
    assert content(rollback(tmp_path)) == "b"
    assert latest(tmp_path).name == "8"
    with pytest.raises(UserError, match="no version 50"):
        rollback(tmp_path, to=50)
