"""What the standard says of a node: its version, its attributes, its types and its body.

The facts come from the schemas of the onnx package.
"""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from nnvm._core.graph.node import Entry
from nnvm.errors import DTypeError, FormatError
from nnvm.formats.onnx.dtypes import CODES
from nnvm.formats.onnx.model_file import Proto, onnx_package

Schema = Any
Opsets = Mapping[str, int]

# The operators were checked against the standard from opset 11 to this one.
NEWEST_OPSET = 29
# Older definitions mean something else: they broadcast otherwise, or order their inputs otherwise.
_OLDEST_OPSET, _LATER_OLDEST_OPSETS = 7, {"OneHot": 11, "Resize": 11, "Scan": 9}
_ONNX_DTYPE_NAMES = {"float32": "float", "float64": "double"}


def domain_of(message: Proto) -> str:
    return "" if message.domain == "ai.onnx" else str(message.domain)


def opsets_of(owner: Proto) -> dict[str, int]:
    return {domain_of(each): each.version for each in owner.opset_import}


@functools.lru_cache(maxsize=1024)
def _find_schema(name: str, opset: int, domain: str) -> Schema:
    definitions = onnx_package().defs
    try:
        return definitions.get_schema(name, opset, domain)
    except (definitions.SchemaError, TypeError):
        return None


def schema_for(node: Proto, opsets: Opsets) -> Schema:
    """The definition that holds in these opsets, if we know what it means."""
    name, domain = node.op_type, domain_of(node)
    if domain not in opsets:
        raise FormatError(f"is from the domain '{domain}', of which the model names no version")
    opset, newest = opsets[domain], onnx_package().defs.onnx_opset_version()
    if not domain and opset > newest:
        raise FormatError(f"is from opset {opset}; upgrade onnx, which knows {newest} at most")
    if (schema := _find_schema(name, opset, domain)) is None:
        raise FormatError("is not supported")
    if not domain and schema.since_version > NEWEST_OPSET:
        raise FormatError(f"was changed after opset {NEWEST_OPSET}; upgrade nnvm")
    if not domain and opset < (oldest := _LATER_OLDEST_OPSETS.get(name, _OLDEST_OPSET)):
        later = _find_schema(name, oldest, domain)
        if later is None or later.since_version != schema.since_version:
            raise FormatError(f"is from opset {opset}; upgrade it with onnx.version_converter")
    return schema


def default_attributes(schema: Schema) -> dict[str, Proto]:
    defaults = {name: each.default_value for name, each in schema.attributes.items()}
    return {name: value for name, value in defaults.items() if value.type}


def check_attributes(schema: Schema, attributes: Mapping[str, Proto]) -> None:
    expected = schema.attributes
    for name, attribute in attributes.items():
        if name not in expected:
            raise FormatError(f"has the unknown attribute '{name}'")
        if attribute.type != int(expected[name].type):
            raise FormatError(f"has an attribute '{name}' that is no {expected[name].type.name}")
    for name, each in expected.items():
        if each.required and name not in attributes:
            raise FormatError(f"lacks the attribute '{name}'")


def check_operands(schema: Schema, inputs: Sequence[Any], outputs: int) -> None:
    """Inputs that the standard gives one type must have one, as nothing is promoted in ONNX."""
    if not schema.min_input <= len(inputs) <= schema.max_input:
        raise FormatError(f"it cannot take {len(inputs)} inputs")
    if not schema.min_output <= outputs <= schema.max_output:
        raise FormatError(f"it cannot give {outputs} outputs")
    formals, chosen = schema.inputs, dict[str, Any]()
    for position, x in enumerate(inputs):
        formal = formals[min(position, len(formals) - 1)]
        if x is None and formal.option.name != "Optional" and "optional" not in str(formal.types):
            raise FormatError(f"its input {formal.name} is missing")
        if not isinstance(x, Entry):
            continue
        if f"tensor({_ONNX_DTYPE_NAMES.get(x.dtype.name, x.dtype.name)})" not in formal.types:
            raise DTypeError(f"its input {formal.name} cannot be a tensor of {x.dtype}")
        if formal.is_homogeneous and chosen.setdefault(formal.type_str, x.dtype) != x.dtype:
            raise DTypeError(f"its inputs mix {chosen[formal.type_str]} and {x.dtype}")


def has_body(schema: Schema) -> bool:
    return bool(schema.function_opset_versions or schema.context_dependent_function_opset_versions)


def body_of(schema: Schema, node: Proto, inputs: Sequence[Entry | None], opset: int) -> Proto:
    """The function that defines an operator, as it is written for the nearest opset."""
    onnx, plain = onnx_package(), schema.function_opset_versions
    versions = sorted(plain or schema.context_dependent_function_opset_versions)
    version = max((each for each in versions if each <= opset), default=versions[0])
    types = [
        onnx.helper.make_tensor_type_proto(CODES[x.dtype], x.shape) if x else onnx.TypeProto()
        for x in inputs
    ]
    try:
        if plain:
            data = schema.get_function_with_opset_version(version)
        else:
            data = schema.get_context_dependent_function_with_opset_version(
                version, node.SerializeToString(), [each.SerializeToString() for each in types]
            )
    except Exception as error:  # the package's C++ raises several kinds
        raise FormatError(f"the standard does not define it for these inputs: {error}") from None
    body = onnx.FunctionProto.FromString(data)
    if not body.node:
        raise FormatError("the standard does not define it for these inputs and attributes")
    return body
