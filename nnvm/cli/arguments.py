"""The commands and their options."""

import argparse
import re
from collections.abc import Callable
from importlib import metadata
from typing import NoReturn

from nnvm.cli import commands
from nnvm.cli.terminal import printable
from nnvm.ir.dims import Dim

_MISUSE = 2


class _Once(argparse.Action):
    """Stores a value. By default, a second one would silently take the place of the first."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: object,
        option_string: str | None = None,
    ) -> None:
        if option_string and getattr(namespace, self.dest) not in (None, values):
            parser.error(f"{option_string} is given twice")
        setattr(namespace, self.dest, values)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(_MISUSE, f"nnvm: error: {printable(message)} (see {self.prog} --help)\n")


def _count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,18}", text) or not int(text):
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def _shape(text: str) -> tuple[str, tuple[Dim, ...]]:
    """The input's name, which may be empty, and its sizes."""
    name, _, sizes = text.rpartition("=")
    listing = sizes.strip("[]() ").removesuffix(",")
    items = [item.strip() for item in listing.split(",")] if listing else []
    if not all(re.fullmatch(r"[0-9]{1,18}|[A-Za-z_]\w*", item) for item in items):
        raise argparse.ArgumentTypeError(f"'{text}' is not a shape such as data=batch,3,224,224")
    return name, tuple(int(item) if item.isdigit() else item for item in items)


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="nnvm", description="Works on .nnvm, .onnx and MXNet's .json models.")
    parser.add_argument("--version", action="version", version=metadata.version("nnvm"))
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(command: Callable[[argparse.Namespace], None]) -> argparse.ArgumentParser:
        about = command.__doc__
        each = subparsers.add_parser(command.__name__, help=about, description=about)
        each.register("action", None, _Once)
        each.set_defaults(command=command)
        _add_model(each)
        return each

    inspect, run, convert = add(commands.inspect), add(commands.run), add(commands.convert)
    draw, profile = add(commands.draw), add(commands.profile)
    for each in (inspect, convert, draw, profile):
        each.add_argument(
            "--shape",
            type=_shape,
            action="append",
            default=[],
            metavar="[NAME=]SIZES",
            help="the shape of an input, such as data=batch,3,224,224; may be repeated",
        )
    for each, count in ((run, "+"), (profile, "*")):
        each.add_argument(
            "arrays",
            nargs=count,
            default=[],
            metavar="INPUT",
            help="an .npz file of inputs, NAME=FILE.npy, or an .npy file for the only input",
        )
        each.add_argument(
            "--cast",
            action="store_true",
            help="convert inputs to the dtypes that the model declares",
        )
        each.add_argument("--threads", type=_count, metavar="N", help="how many threads compute")

    inspect.add_argument("--weights", action="store_true", help="also list each weight")
    run.add_argument("-o", "--output", required=True, help="an .npz file, or .npy for one output")
    run.add_argument(
        "-b", "--batch-size", type=_count, metavar="N", help="rows in each call (default: all)"
    )
    run.add_argument(
        "--progress",
        action=argparse.BooleanOptionalAction,
        help="show a progress bar (default: in a terminal)",
    )
    convert.add_argument("output", metavar="OUTPUT", help="an .onnx or .nnvm file")
    draw.add_argument("-o", "--output", help="a .dot, .svg, .png or .pdf file (default: print DOT)")
    draw.add_argument("--fused", action="store_true", help="draw the groups that run")
    return parser


def _add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="an .nnvm, .onnx or -symbol.json file")
    weights = parser.add_mutually_exclusive_group()
    weights.add_argument("--params", metavar="FILE", help="weights, in a .params, .npz or .fb file")
    weights.add_argument(
        "--no-params",
        dest="params",
        action="store_const",
        const={},
        help="do not look for weights beside an MXNet graph",
    )
    parser.add_argument(
        "--ignore-unused",
        action="store_true",
        help="leave out the arrays of --params that the model has no name for",
    )
    parser.add_argument(
        "--max-bytes", type=_count, metavar="N", help="what a compressed file may expand to"
    )
