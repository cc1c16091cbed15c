import pytest
from saved.kinds import simulated
from tqdm import tqdm

from polgp import gp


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
