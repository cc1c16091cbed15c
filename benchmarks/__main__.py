"""Run one study: `python -m benchmarks STUDY [options]`. See README.md here."""

import sys
from importlib import import_module
from pathlib import Path

STUDIES = sorted(path.parent.name for path in Path(__file__).parent.glob("*/study.py"))

if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in STUDIES:
        sys.exit(f"Name a study: {', '.join(STUDIES)}.")
    del sys.argv[0]
    import_module(f"benchmarks.{sys.argv[0]}.study").main()
