"""The command-line options that several benchmarks share."""

import argparse
import ast
from pathlib import Path
from typing import Any

from benchmarks.shared.reporting import RESULTS


def setting(text: str) -> tuple[str, Any]:
    """Read key=value; a value that is no Python literal is text."""
    key, value = text.split("=", 1)
    try:
        return key, ast.literal_eval(value)
    except (ValueError, SyntaxError):
        return key, value


def variant(settings: dict[str, Any]) -> str:
    """The name of polgp under these further arguments."""
    return " ".join(["polgp", *(f"{key}={value}" for key, value in sorted(settings.items()))])


def parser_with_settings(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--set",
        nargs="+",
        action="extend",
        type=setting,
        default=[],
        metavar="KEY=VALUE",
        help="further gp() arguments for the polgp model, which then goes by its own name",
    )
    return parser


def add_saving(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, default=RESULTS, help="results folder")
    parser.add_argument("--report", action="store_true", help="only print the saved results")
