"""The `nnvm` command."""

import io
import os
import re
import sys
from collections.abc import Sequence

from nnvm.cli.arguments import build_parser
from nnvm.cli.terminal import printable
from nnvm.errors import NNVMError

_INTERRUPTED = 130

# The library's remedies, as they are spelled on the command line.
_REMEDIES = {
    r"inputs=\{'(.*)': \('batch', 3\)\}": r"--shape \1=batch,3",
    r"(a shape|one) or an example array, as in": r"\1, as in",
    r"inputs=(?= can)": "--shape",
    r"params=, or none with params=\{\}": "--params, or none with --no-params",
    r"convert it with \.astype": "convert it with --cast",
    r"a model takes its inputs by name, and needs": "the model also needs",
    r"pass ignore_unused=True": "pass --ignore-unused",
    r"a larger max_bytes": "a larger --max-bytes",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Runs one command and gives its exit status."""
    options = build_parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name may be outside the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        options.command(options)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader has seen enough, and Python flushes again at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except KeyboardInterrupt:
        print("nnvm: interrupted", file=sys.stderr)
        return _INTERRUPTED
    except (NNVMError, OSError, MemoryError) as error:
        print(f"nnvm: error: {_one_line(_cause(error))}", file=sys.stderr)
        return 1
    return 0


def _cause(error: Exception) -> str:
    if isinstance(error, NNVMError):
        return error.message
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return f"out of memory. {error}" if isinstance(error, MemoryError) else str(error)


def _one_line(text: str) -> str:
    for pattern, spelling in _REMEDIES.items():
        text = re.sub(pattern, spelling, text)
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    joined = "".join(line + (" " if line.endswith(":") else "; ") for line in lines)
    return printable(joined.removesuffix("; "))
