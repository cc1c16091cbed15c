"""The package works away from the checkout, built as a wheel or fetched from git."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
EXAMPLE = """
import pathlib, polgp
home = pathlib.Path(polgp.__file__).parent
assert home.parent.name == "site" and (home / "py.typed").exists()
assert all(len(polgp.datasets.load(name)) for name in polgp.datasets.names())
wells = polgp.datasets.load("wells")
print(polgp.gp("switch ~ log(arsenic) + distance", wells, "binomial").summary())
"""


def test_installed_package_runs_the_example(tmp_path):
    # Either way pip builds a wheel. From git, a file that was never committed is missed too.
    requirement = f"git+{ROOT.as_uri()}" if (ROOT / ".git").exists() else str(ROOT)
    site = tmp_path / "site"
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile"]
    subprocess.run([*pip, "--target", site, requirement], check=True)
    environment = os.environ | {"PYTHONPATH": str(site), "PYTHONUTF8": "1"}
    printed = subprocess.check_output(
        [sys.executable, "-c", EXAMPLE], cwd=tmp_path, env=environment
    )
    shipped = {path.name for path in (site / "polgp" / "example_data").rglob("*.*")}
    assert {"GPL-2.0.txt", "GPL-3.0.txt", "MIT.txt", "README.md"} <= shipped
    assert not [name for name in shipped if name.endswith(".py")]
    assert "License-Expression: MIT AND GPL" in next(site.glob("*/METADATA")).read_text("utf-8")
    assert b"Average marginal effects on P(switch = yes)" in printed
