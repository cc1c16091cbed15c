import os
import subprocess
import sys
from itertools import count

import pytest
from saved.kinds import simulated
from threadpoolctl import threadpool_info, threadpool_limits
from tqdm import tqdm

from polgp import gp
from polgp.runtime import blas_threads, progress_bar


@pytest.mark.parametrize("options", [{}, {"method": "integrate"}])
@pytest.mark.parametrize(("call", "name"), [("ame", "Averaging"), ("slopes", "Slopes")])
def test_the_bar_runs_to_its_end_in_several_steps(options, call, name, monkeypatch, capsys):
    fit, steps = gp("y ~ x + party", simulated(), progress=True, **options), []
    monkeypatch.setattr(tqdm, "update", lambda bar, rows: steps.append((rows, bar.total)))
    getattr(fit, call)()
    done, totals = zip(*steps, strict=True)
    assert len(done) > 1 and {sum(done)} == set(totals)
    assert name in capsys.readouterr().err


def test_short_work_is_silent(capsys):
    gp("y ~ x + party", simulated(), kernel="none").ame()
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(("progress", "updates"), [("auto", 0), (True, 1)])
def test_a_log_is_not_filled_with_bars(progress, updates, monkeypatch, capsys):
    monkeypatch.setattr("tqdm.std.time", count().__next__)  # a second passes at each look
    list(progress_bar(progress, "Counting", range(20)))
    assert capsys.readouterr().err.count("Counting") == updates
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    list(progress_bar(progress, "Counting", range(20)))
    assert capsys.readouterr().err.count("Counting") > 10


def test_the_environment_can_turn_bars_off():
    code = "from polgp.runtime import progress_bar; list(progress_bar(True, 'Bar', range(3)))"
    environment = os.environ | {"TQDM_DISABLE": "1"}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


def test_jobs_that_overlap_leave_blas_its_threads():
    def threads():
        return {own["num_threads"] for own in threadpool_info() if own["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        before, first, second = threads(), blas_threads(10), blas_threads(10)
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)  # as in two threads, the first to start ends first
        assert threads() == {1}
        second.__exit__(None, None, None)
        assert threads() == before
