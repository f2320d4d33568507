"""Parses JSON text, with errors that say what was being read."""

import json
from typing import Any

from nnvm.errors import ArgumentError, FormatError


def parse_json(text: str | bytes, subject: str) -> Any:
    if not isinstance(text, str | bytes | bytearray):
        raise ArgumentError(f"{subject} is given as JSON text, not as a {type(text).__name__}")
    try:
        text = text.removeprefix("\ufeff") if isinstance(text, str) else text
        return json.loads(text, object_pairs_hook=_without_repeats)
    except RecursionError:
        raise FormatError(f"{subject} is nested too deeply") from None
    except ValueError as error:
        raise FormatError(f"{subject} is not valid JSON: {error}") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = dict(pairs)
    if len(result) < len(pairs):
        key = next(key for key, value in pairs if result.pop(key, pairs) is pairs)
        raise ValueError(f"the key '{key}' appears twice in one object")
    return result
