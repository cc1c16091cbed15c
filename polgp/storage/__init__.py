"""Fits as files of arrays and JSON, without pickle. See docs/file-format.md."""

from polgp.storage.fits import load, save

__all__ = ["load", "save"]
