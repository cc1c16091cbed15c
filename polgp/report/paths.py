"""The check on a path that a user gives for saving or loading."""

from os import PathLike
from pathlib import Path

from polgp.errors import OptionError


def file_path(path: object, example: str) -> Path:
    wanted = f"path must name a file, such as {example!r}"
    if not isinstance(path, str | PathLike):
        raise OptionError(f"{wanted}, not {type(path).__name__}.")
    file = Path(path).expanduser()
    if file.is_dir():  # an empty name is the current folder
        raise OptionError(f"{wanted}, not the folder {str(path)!r}." if path else f"{wanted}.")
    return file
