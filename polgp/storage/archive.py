"""One zip file that holds a JSON document and the arrays that it refers to."""

import errno
import io
import json
import math
import os
import stat
import uuid
import zipfile
import zlib
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from polgp.data.limits import MAX_ROWS
from polgp.errors import FileError

FORMAT, VERSION = "polgp fit", 3
_DOCUMENT = "fit.json"
_WRITABLE = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH
# An array is deflated if so many of its first numbers shrink to this share: size against time.
_SAMPLE, _SHRUNK = 4096, 0.85
_LONGEST_EMPTY = 10 * MAX_ROWS  # an axis of an array with no numbers, whose length costs no bytes


class Document(NamedTuple):
    version: int
    content: dict[str, Any]  # JSON, which refers to the arrays by position
    arrays: list[np.ndarray]


def _member(index: int) -> str:
    return f"arrays/{index}.npy"


def _is_worth_deflating(array: np.ndarray) -> bool:
    """Measurements at full precision barely shrink, and trying takes most of a save's time."""
    sample = array.flat[:_SAMPLE].tobytes()
    return len(zlib.compress(sample, 1)) < _SHRUNK * len(sample)


def write_archive(path: Path, document: Document) -> None:
    """The file appears whole or not at all, and an earlier one survives a failure."""
    header = {"format": FORMAT, "version": document.version, "polgp": version("polgp")}
    body = {"arrays": len(document.arrays), "content": document.content}
    text = json.dumps(header | body, allow_nan=False)
    target = path.resolve()  # write through a link
    partial = target.parent / f".{uuid.uuid4().hex}.partial"
    mode = target.stat().st_mode if target.is_file() else None
    # POSIX would rename over it regardless. Windows would refuse, and then refuse to tidy up.
    if mode is not None and not (mode & _WRITABLE and os.access(target, os.W_OK)):
        raise PermissionError(errno.EACCES, "The file is read-only", str(path))
    try:
        with partial.open("xb") as file:
            if mode is not None:  # it will hold the data, so keep it as private as it was
                partial.chmod(mode)
            with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
                archive.writestr(_DOCUMENT, text)
                for index, array in enumerate(document.arrays):
                    deflate = _is_worth_deflating(array)
                    archive.compression = zipfile.ZIP_DEFLATED if deflate else zipfile.ZIP_STORED
                    with archive.open(_member(index), "w", force_zip64=True) as member:
                        np.save(member, array, allow_pickle=False)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:  # name the user's path, not the temporary one
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def read_archive(path: Path) -> Document:
    """The file's JSON and arrays, as yet undecoded. Raises `FileError` if it is not sound."""
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                _check_members(archive, os.fstat(file.fileno()).st_size)
                document = json.loads(archive.read(_DOCUMENT))
                _check_header(path, document)
                # Members are read whole, so that their checksums are tested before any use.
                members = (archive.read(_member(i)) for i in range(document["arrays"]))
                arrays = list(map(_read_array, members))
                return Document(document["version"], document["content"], arrays)
        except FileError:
            raise
        except Exception as error:  # zipfile, zlib, json and numpy each fail in several ways
            raise unreadable(path, error) from error


def _check_members(archive: zipfile.ZipFile, size: int) -> None:
    """Deflated members that do not overlap grow about a thousandfold at most."""
    members = archive.infolist()
    if any(
        member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members
    ):
        raise ValueError("it is compressed in another way")
    if sum(member.compress_size for member in members) > size:
        raise ValueError("its members overlap")


def _read_array(member: bytes) -> np.ndarray:
    """NumPy would set aside whatever memory the header asks for."""
    stream, npy = io.BytesIO(member), np.lib.format
    is_first = npy.read_magic(stream) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0)(stream)
    length = len(member) - stream.tell()
    fits = math.prod(shape) * dtype.itemsize == length
    fits &= bool(length) or math.prod(filter(None, shape)) <= _LONGEST_EMPTY
    if not (fits or dtype.hasobject):  # objects are refused below
        raise ValueError(f"an array has not the shape {shape} that it claims")
    stream.seek(0)
    return npy.read_array(stream, allow_pickle=False)


def _check_header(path: Path, document: dict[str, Any]) -> None:
    if document["format"] != FORMAT:
        raise ValueError(f"its format is {document['format']!r}")
    if document["version"] > VERSION:
        raise FileError(
            f"{str(path)!r} was saved by polgp {document.get('polgp')} in format version "
            f"{document['version']}, and this release reads up to version {VERSION}. "
            "Upgrade polgp."
        )


def unreadable(path: Path, error: Exception) -> FileError:
    if isinstance(error, MemoryError):
        return FileError(f"{str(path)!r} needs more memory than this machine has free.")
    return FileError(
        f"{str(path)!r} is damaged, or is not a file that fit.save() wrote ({error}). "
        "Copy it again, or refit the model."
    )
