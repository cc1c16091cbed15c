"""Fits as files of arrays and JSON, without pickle. docs/saving.md describes the format."""

from polgp.storage.fits import load, save

__all__ = ["load", "save"]
