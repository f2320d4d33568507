"""Translates the nodes of a graph, a subgraph or a function, in order."""

import dataclasses
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nnvm import symbol as sym
from nnvm._core.graph.composition import adopt
from nnvm._core.graph.node import Entry, Node, as_entry
from nnvm._core.graph.values import Literal
from nnvm.errors import FormatError, NNVMError
from nnvm.formats.files import decode_text, reading
from nnvm.formats.onnx import operators, standard  # noqa: F401
from nnvm.formats.onnx.control import as_constant
from nnvm.formats.onnx.model_file import ModelFile, Proto, onnx_package
from nnvm.formats.onnx.standard import Opsets, Schema, domain_of, opsets_of
from nnvm.formats.onnx.structures import STRUCTURES, Value
from nnvm.formats.onnx.translation import TRANSLATIONS, Translation
from nnvm.formats.translating import list_problems
from nnvm.ir.sources import constant, new_variable
from nnvm.ops.functions import MAX_CALL_DEPTH, MAX_INLINED_NODES


def _name_of(node: Proto) -> str:
    return str(node.name or next(filter(None, node.output), node.op_type))


def _key_of(node: Proto) -> tuple[str, str, str]:
    return domain_of(node), node.op_type, node.overload


class Source:
    """What all the scopes of one model share."""

    def __init__(self, file: ModelFile) -> None:
        self.file, self.nodes_seen = file, 0
        self.functions = {(domain_of(f), f.name, f.overload): f for f in file.model.functions}

    def refuse_unsupported(self) -> None:
        """One error lists every operator and attribute that cannot be run, with its nodes."""
        problems, called, model = defaultdict(list), set(), self.file.model
        pending = [(model.graph, opsets_of(model))]
        while pending:
            graph, opsets = pending.pop()
            for node in graph.node:
                pending += [(each.g, opsets) for each in node.attribute if each.HasField("g")]
                if (function := self.functions.get(_key_of(node))) is None:
                    if problem := _problem_with(node, opsets):
                        name = ".".join(map(str, filter(None, _key_of(node))))
                        problems[f"{name} {problem}"].append(_name_of(node))
                elif _key_of(node) not in called:
                    called.add(_key_of(node))
                    pending.append((function, opsets | opsets_of(function)))
        if problems:
            raise FormatError(list_problems(problems))


def _problem_with(node: Proto, opsets: Opsets) -> str | None:
    try:
        schema = standard.schema_for(node, opsets)
        standard.check_attributes(schema, {each.name: each for each in node.attribute})
    except NNVMError as error:
        return error.message
    is_ours = not domain_of(node) and (node.op_type in TRANSLATIONS or node.op_type in STRUCTURES)
    return None if is_ours or standard.has_body(schema) else "is not supported"


@dataclasses.dataclass
class Scope:
    """`arguments` are the attributes of the function that is being expanded.

    The body of a loop or a branch has `captured`: its stand-ins for the entries from outside.
    """

    source: Source
    opsets: Opsets
    values: dict[str, Value]
    arguments: Mapping[str, Proto] = dataclasses.field(default_factory=dict)
    parent: "Scope | None" = None
    captured: dict[Entry, Node] | None = None
    depth: int = 0

    def look_up(self, name: str) -> Value:
        if name in self.values:
            return self.values[name]
        if self.parent is None:
            raise FormatError(f"'{name}' is used, and nothing before has given it")
        return self._brought_in(self.parent.look_up(name))

    def _brought_in(self, value: Value) -> Value:
        if value is None or self.captured is None:
            return value
        if isinstance(value, list):
            return [self._brought_in(item) for item in value]
        stand_in = new_variable(f"outer{len(self.captured)}", value.shape, value.dtype)
        return as_constant(value) or self.captured.setdefault(value, stand_in)

    def run_graph(
        self, graph: Proto, inputs: Sequence[Value], captured: dict[Entry, Node] | None = None
    ) -> list[Value]:
        """The outputs of a subgraph, which sees the names of this scope."""
        if len(graph.input) != len(inputs):
            raise FormatError(f"its body takes {len(graph.input)} inputs, not {len(inputs)}")
        arrays = self.source.file.initializers(graph)
        values: dict[str, Value] = {key: literal(array) for key, array in arrays.items()}
        values |= {each.name: x for each, x in zip(graph.input, inputs, strict=True)}
        inner = Scope(
            self.source, self.opsets, values, self.arguments, self, captured, self.depth + 1
        )
        return inner.run(graph.node, [each.name for each in graph.output])

    def run(self, nodes: Sequence[Proto], outputs: Sequence[str]) -> list[Value]:
        self.source.nodes_seen += len(nodes) + 1
        if self.depth > MAX_CALL_DEPTH or self.source.nodes_seen > MAX_INLINED_NODES:
            raise FormatError(
                f"its functions and bodies nest more than {MAX_CALL_DEPTH} deep, or stand for more "
                f"than {MAX_INLINED_NODES:,} nodes"
            )
        for node in nodes:
            with reading(f"{node.op_type} '{_name_of(node)}'"), sym.name_scope(_name_of(node)):
                names = _without_trailing_blanks(node.output)
                results = self._translate(node, names)
                if len(results) < len(names):
                    raise FormatError(f"it gives {len(results)} outputs, not {len(names)}")
                self.values.update(pair for pair in zip(names, results, strict=False) if pair[0])
        return list(map(self.look_up, outputs))

    def _translate(self, node: Proto, outputs: Sequence[str]) -> Sequence[Value]:
        inputs = [self.look_up(x) if x else None for x in _without_trailing_blanks(node.input)]
        attributes = {
            each.name: self.arguments[each.ref_attr_name] if each.ref_attr_name else each
            for each in node.attribute
            if not each.ref_attr_name or each.ref_attr_name in self.arguments
        }
        if function := self.source.functions.get(_key_of(node)):
            defaults = {each.name: each for each in function.attribute_proto}
            for name in attributes.keys() - defaults.keys() - set(function.attribute):
                raise FormatError(f"the function has no attribute '{name}'")
            return self._call(function, inputs, defaults | attributes, outputs)
        node = _with_attributes(node, attributes, inputs)
        if problem := _problem_with(node, self.opsets):
            raise FormatError(f"it {problem}")
        schema = standard.schema_for(node, self.opsets)
        standard.check_operands(schema, inputs, len(outputs))
        if not domain_of(node) and node.op_type in STRUCTURES:
            settings = {key: self._read(value) for key, value in attributes.items()}
            return STRUCTURES[node.op_type](self, *inputs, **settings)
        tensors = [x for x in inputs if not isinstance(x, list)]
        if len(tensors) < len(inputs):
            raise FormatError("it takes tensors, and is given a sequence")
        if not domain_of(node) and node.op_type in TRANSLATIONS:
            results = self._apply(
                TRANSLATIONS[node.op_type], schema, tensors, attributes, len(outputs)
            )
            return _named(results, _name_of(node), tensors)
        body = standard.body_of(schema, node, tensors, self.opsets[domain_of(node)])
        return self._call(body, inputs, standard.default_attributes(schema) | attributes, outputs)

    def _call(
        self,
        function: Proto,
        inputs: Sequence[Value],
        arguments: Mapping[str, Proto],
        outputs: Sequence[str],
    ) -> list[Value]:
        if len(inputs) > len(function.input):
            raise FormatError(f"the function takes {len(function.input)} inputs, not {len(inputs)}")
        values = dict.fromkeys(function.input) | dict(zip(function.input, inputs, strict=False))
        opsets = {**self.opsets, **opsets_of(function)}
        inner = Scope(self.source, opsets, values, arguments, depth=self.depth + 1)
        inner.run(function.node, ())
        pairs = zip(function.output, outputs, strict=False)
        return [inner.look_up(name) if is_wanted else None for name, is_wanted in pairs]

    def _apply(
        self,
        translation: Translation,
        schema: Schema,
        inputs: list[Entry | None],
        attributes: Mapping[str, Proto],
        outputs: int,
    ) -> Sequence[Entry]:
        defaults = {key: self._read(x) for key, x in standard.default_attributes(schema).items()}
        given = defaults | {key: self._read(x) for key, x in attributes.items()}
        attrs = {"version": schema.since_version} if "version" in translation.defaults else {}
        inputs = inputs + [None] * (len(translation.input_names) - len(inputs))
        for key, value in given.items():
            if key in translation.defaults:
                attrs[key] = value
            elif key in translation.input_names:  # later versions made it an input
                dtype = np.float32 if "FLOAT" in schema.attributes[key].type.name else np.int64
                inputs[translation.input_names.index(key)] = as_entry(np.array(value, dtype))
            elif key not in defaults or value != defaults[key]:
                raise FormatError(f"{key}={value!r:.60} is not supported")
        return translation.apply(inputs, attrs, outputs)

    def _read(self, attribute: Proto) -> Any:
        if attribute.type == attribute.TENSOR:
            return self.source.file.array(attribute.t)
        if attribute.type == attribute.SPARSE_TENSOR:
            return self.source.file.densified(attribute.sparse_tensor)
        value = onnx_package().helper.get_attribute_value(attribute)
        if isinstance(value, list):
            return tuple(decode_text(x) if isinstance(x, bytes) else x for x in value)
        return decode_text(value) if isinstance(value, bytes) else value


def literal(array: Any) -> Entry:
    return constant(value=Literal.sharing(array))


def _without_trailing_blanks(names: Sequence[str]) -> list[str]:
    kept = list(names)
    while kept and not kept[-1]:
        kept.pop()
    return kept


def _with_attributes(
    node: Proto, attributes: Mapping[str, Proto], inputs: Sequence[Value]
) -> Proto:
    """The node as it would be written outside a function."""
    if not any(x.ref_attr_name for x in node.attribute) and None not in inputs:
        return node
    names = ["" if x is None else name for name, x in zip(node.input, inputs, strict=False)]
    spelled = type(node)(
        op_type=node.op_type, domain=node.domain, name=node.name, input=names, output=node.output
    )
    for name, attribute in attributes.items():
        spelled.attribute.append(attribute)
        spelled.attribute[-1].name = name
    return spelled


def _named(results: Sequence[Entry], name: str, inputs: Sequence[Entry | None]) -> Sequence[Entry]:
    """If one new node gives the results, it takes the name. Their shapes are checked here too."""
    node = results[0].node
    if all(x.node is node and x not in inputs for x in results):
        node = node.replace(name=name)
        results = [node.output(x.index) for x in results]
    for result in results:
        adopt(result)
        result.type  # noqa: B018
    return results
