"""Output that cannot be written."""

import os
import subprocess
import sys

import pytest


def ending(line, output, unbuffered):
    environment = os.environ | {"PYTHONUNBUFFERED": unbuffered}
    command = [sys.executable, "-m", "gpubn", *line.split()]
    with subprocess.Popen(command, stdout=output, stderr=subprocess.PIPE, env=environment) as run:
        if run.stdout:
            run.stdout.readline()
            run.stdout.close()
        return run.stderr.read().decode().splitlines(), run.wait()


@pytest.mark.skipif(sys.platform != "linux", reason="It needs /dev/full.")
@pytest.mark.parametrize(("line", "unbuffered"), [("--help", "1"), ("query asia lung", "")])
def test_a_full_disk_gives_one_message(line, unbuffered):
    with open("/dev/full", "wb") as full:  # noqa: PTH123
        [message], status = ending(line, full, unbuffered)
    assert ("no space is left" in message, status) == (True, 2)


@pytest.mark.parametrize("unbuffered", ["1", ""])
@pytest.mark.slow
def test_a_closed_pipe_gives_one_message(unbuffered):
    [message], status = ending("sample asia -n 50000", subprocess.PIPE, unbuffered)
    assert ("pipe was closed" in message, status) == (True, 2)


@pytest.mark.parametrize("name", ["rows.csv", "rows.xlsx"])
@pytest.mark.slow
def test_a_file_that_does_not_fit_gives_one_message_and_keeps_the_old_one(tmp_path, name):
    resource = pytest.importorskip("resource")
    (path := tmp_path / name).write_text("old")
    run = subprocess.run(
        [sys.executable, "-m", "gpubn", "sample", "asia", "-n", "100", "-o", path],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
    )
    assert run.stderr == f"Error: Cannot write {path}: File too large.\n"
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


def test_an_arrow_is_not_passed_off_as_a_cause_until_tiers_are_given(call):
    assert "proves no cause" in call("learn asia")
    tiers = "--tier smoke,asia --tier lung,tub,bronc,either,xray,dysp"
    assert "proves no cause" not in call(f"learn asia {tiers}")
