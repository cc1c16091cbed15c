"""Text that `print` can write."""

import sys


def printable(text: str) -> str:
    """With escapes for what the output's encoding lacks, as when Windows redirects it to a file."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)
