import errno
import itertools
import os
import resource
import subprocess
import sys
from pathlib import Path

import pytest

from tfrec.config import Config
from tfrec.data.run_folder import Run
from tfrec.errors import UserError


def train(path, seed):
    config = Config(events={"item": "item"}, seed=seed)
    with Run.open(path, create=True) as run:
        run.commit(config, run.new_part("prepared", config), run.new_part("models", config))
        (path / "metrics.json").write_text(str(seed))


@pytest.mark.parametrize("killed", [False, True])
def test_a_commit_that_stops_at_any_step_leaves_the_old_run_or_the_new(tmp_path, monkeypatch, killed):
    seeds = set()
    for last_step in range(6):
        path, steps = tmp_path / str(last_step), itertools.count()
        train(path, seed=1)

        def failing(operation, steps=steps, last_step=last_step):
            def attempt(*arguments, **keywords):
                step = next(steps)
                # After a kill nothing more happens, not even the tidying up.
                if step == last_step or (killed and step > last_step):
                    raise OSError(errno.ENOSPC, "No space left on device")
                return operation(*arguments, **keywords)

            return attempt

        with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
            for owner, name in [(os, "sync"), (os, "fsync"), (Path, "replace"), (os, "unlink")]:
                patch.setattr(owner, name, failing(getattr(owner, name)))
            train(path, seed=2)

        with Run.open(path) as run:
            config = run.config()
            assert run.part("prepared", config).is_dir() and run.part("models", config).is_dir()
        assert (path / "metrics.json").exists() == (config.seed == 1)
        seeds.add(config.seed)
    assert seeds == {1, 2}


@pytest.mark.parametrize("room", [0, 8000])
def test_a_full_disk_gets_a_message_and_the_command_can_be_repeated(write, tmp_path, room):
    write("log.csv", "item\n" + "".join(f"{row * 7919 % 100_003}\n" for row in range(20_000)))
    config = write("config.yaml", "events: {path: log.csv, item: item}")
    command = [sys.executable, "-c", "from tfrec.cli.main import main; main()", "prepare", config, "--out", "run"]
    options = {"cwd": tmp_path, "capture_output": True, "text": True}
    full = subprocess.run(
        command, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)), **options
    )
    assert (full.returncode, "File too large" in full.stderr, "Traceback" in full.stderr) == (2, True, False)
    assert subprocess.run(command, **options).returncode == 0


@pytest.mark.parametrize("name", [".hidden", "manifest.json", "config.yaml"])
def test_a_folder_with_anything_else_in_it_is_refused(write, name):
    file = write(f"mine/{name}", "{}")
    for path in (file.parent, file):
        with pytest.raises(UserError, match="not a run"):
            train(path, seed=1)
    assert [each.read_text() for each in file.parent.iterdir()] == ["{}"]


def test_a_run_of_a_later_format_is_refused(write):
    with pytest.raises(UserError, match="newer tfrec"):
        train(write("run/manifest.json", '{"tfrec_format": 2}').parent, seed=1)
