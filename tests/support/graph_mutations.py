"""Changes one thing in a sound model file, and uses the result in every way that a user would."""

import base64
import contextlib
import copy
import io
import json
import re

import numpy as np

import nnvm
from nnvm import cli

HUGE = [10**4, 10**6, 10**8, 2**31 - 1, 2**31, 2**32, 10**12, 10**17, 2**62, 2**63 - 1]
INTEGERS = [-2, -1, 0, 1, 2, 3, 7, 64, 65, *HUGE, -(10**8), -(2**63)]
BEYOND_64_BITS = [2**63, 2**64, 10**30, -(10**30)]
FLOATS = [0.0, -1.0, 0.5, 1e-30, 1e-300, 1e4, 1e8, 1e30, 1e300, -1e30, np.inf, -np.inf, np.nan]
WORDS = ["", "x", "n", "add", "same", "bool", "uint8", "int64", "float16", "complex128", "array"]
STRANGERS = [None, True, 1.5, "x", [], [[]], [0, 0], [None], {"input": 0}, {"slice": [0, 9, 2]}]
GRAPH_KEYS = [
    *("function_library", "assumptions", "written_inputs", "heirs", "input_layouts", "schedule"),
    *("shape_inputs", "dtype_inputs", "shape", "dtype", "storage_id", "program", "drawing"),
]
GRAPH_VALUES = [["int", 3], ["str", "x"], ["list_int", [1, -5]], ["dict_str_int", {"x": 1}]]


def changed(value, rng, integers=INTEGERS):
    """A value that is mostly of the same kind, so that it gets past the first checks."""
    if isinstance(value, list) and value:
        return _changed_list(value, rng, integers)
    if isinstance(value, dict) and value:
        key = rng.choice(list(value))
        return value | {key: changed(value[key], rng, integers)}
    if isinstance(value, bool):
        return not value
    if isinstance(value, float):
        return rng.choice(FLOATS)
    if isinstance(value, str):
        return rng.choice(WORDS)
    if isinstance(value, int):
        return value + rng.choice([-1, 1]) if rng.random() < 0.2 else rng.choice(integers)
    number = rng.choice(integers)
    return rng.choice([number, [number], [number, number]])


def _changed_list(items, rng, integers):
    at, kind = rng.randrange(len(items)), rng.random()
    if kind < 0.1:
        return items[:at] + items[at + 1 :]
    if kind < 0.2:
        return items + [items[at]] * rng.choice([1, 1, 70])
    new = changed(items[at], rng, integers)
    if kind < 0.4:
        return [new] * len(items)
    return [*items[:at], new, *items[at + 1 :]]


# Graph JSON, ours and MXNet's.


def graphs_in(document):
    yield document
    for node in document["nodes"]:
        for body in node.get("subgraphs", ()):
            yield from graphs_in(body)
    library = document.get("attrs", {}).get("function_library", [None, {}])
    if library[0] == "function_library":
        for body in library[1].values():
            yield from graphs_in(body)


def _rewire(graph, node, rng):
    earlier = graph["nodes"].index(node)
    entry = [rng.randrange(max(earlier, 1)), rng.choice([0, 0, 0, 1]), 0]
    if node["inputs"] and rng.random() < 0.3:
        rng.choice(node["inputs"] + graph["heads"])[2:] = [rng.choice([0, 1, 2])]  # the version
        return
    if rng.random() < 0.15:
        node["control_deps"] = entry[:1]
        return
    entries = rng.choice([node["inputs"]] * 4 + [graph["heads"]])
    at = rng.randrange(len(entries) + 1)
    entries[at : at + rng.choice([0, 1, 1, 1])] = rng.choice([[entry], [entry], [entry], []])


def _change_body(node, rng):
    body = rng.choice(node["subgraphs"])
    items = rng.choice([node["subgraphs"], body["heads"], body["arg_nodes"]])
    if items and rng.random() < 0.6:
        at = rng.randrange(len(items))
        items[at : at + 1] = rng.choice([[], [items[at]] * 2, [rng.choice(items)]])
    else:
        rng.shuffle(items)


def _changed_array(fields, rng):
    array = np.frombuffer(base64.b64decode(fields["base64"]), fields["dtype"]).copy()
    if array.size:
        with np.errstate(all="ignore"):
            array[rng.randrange(array.size)] = np.array(rng.choice(INTEGERS)).astype(array.dtype)
    return fields | {"base64": base64.b64encode(array.tobytes()).decode()}


def _change_own_attribute(node, rng):
    known = nnvm.ops.get_operator(node["op"]).attrs
    if not known:
        return
    key, attrs = rng.choice(list(known)), node.setdefault("attrs", {})
    try:
        value = json.loads(attrs[key] if key in attrs else json.dumps(known[key].default))
    except (TypeError, ValueError):
        value = "a bare word"
    if key == "value" and isinstance(value, dict) and "array" in value and rng.random() < 0.8:
        with contextlib.suppress(ValueError, TypeError):  # an earlier change has spoilt it
            attrs[key] = json.dumps({"array": _changed_array(value["array"], rng)})
    elif rng.random() < 0.1:
        attrs[key] = json.dumps(rng.choice(STRANGERS))
    else:
        attrs[key] = json.dumps(changed(value, rng, INTEGERS + BEYOND_64_BITS))


def _change_mxnet_attribute(node, rng):
    from nnvm.formats.mxnet.importer import TRANSLATIONS

    if node["op"] not in TRANSLATIONS or not TRANSLATIONS[node["op"]].defaults:
        return
    defaults = TRANSLATIONS[node["op"]].defaults
    key, attrs = rng.choice(list(defaults)), node.setdefault("attrs", {})
    text = attrs.get(key, str(defaults[key])).replace(",)", ")").lower()
    try:
        value = json.loads(text.replace("(", "[").replace(")", "]").replace("none", "null"))
    except ValueError:
        value = "a bare word"
    attrs[key] = str(changed(value, rng))


def _enlarge_declarations(document, rng):
    """One size grows in all variables at once, so that they still fit each other."""
    old, new = rng.randrange(2, 6), rng.choice(HUGE)
    for node in document["nodes"]:
        if node["op"] == "null" and "shape" in node.get("attrs", {}):
            node["attrs"]["shape"] = re.sub(rf"\b{old}\b", str(new), node["attrs"]["shape"])


def _change_operator(node, model):
    node.update(op=model["op"], attrs=dict(model.get("attrs", {})))


def mutated_json(document, rng, focus, others):
    """The nodes of the operator `focus` are changed most often, at times into one of `others`."""
    document = copy.deepcopy(document)
    is_ours = "nnvm_format_version" in document["attrs"]
    places = [(graph, node) for graph in graphs_in(document) for node in graph["nodes"]]
    focused = [place for place in places if place[1]["op"] == focus] or places
    for _ in range(rng.choice([1, 1, 1, 2])):
        graph, node = rng.choice(focused if rng.random() < 0.8 else places)
        kind = rng.random()
        if kind < 0.02:
            document["attrs"][rng.choice(GRAPH_KEYS)] = rng.choice(GRAPH_VALUES)
        elif kind < 0.07 and is_ours:
            _enlarge_declarations(document, rng)
        elif kind < 0.2:
            _rewire(graph, node, rng)
        elif kind < 0.25:
            _change_operator(node, rng.choice([rng.choice(places)[1], {"op": rng.choice(others)}]))
        elif kind < 0.5 and node.get("subgraphs"):
            _change_body(node, rng)
        elif is_ours:
            _change_own_attribute(node, rng)
        else:
            _change_mxnet_attribute(node, rng)
    return document


# ONNX.


def _onnx_graphs(graph):
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _onnx_graphs(attribute.g)


def _change_tensor(tensor, rng):
    from onnx import numpy_helper

    array = numpy_helper.to_array(tensor)
    if array.size > 16 or array.dtype.kind not in "if":
        return
    with np.errstate(all="ignore"):
        new = np.array(changed(array.tolist(), rng), object)
        with contextlib.suppress(ValueError, OverflowError, TypeError):
            tensor.CopyFrom(numpy_helper.from_array(new.astype(array.dtype), tensor.name))


def _change_onnx_attribute(node, rng):
    import onnx

    declared = onnx.defs.get_schema(node.op_type).attributes if onnx.defs.has(node.op_type) else {}
    if not declared:
        return
    name = rng.choice(sorted(declared))
    old = next((each for each in node.attribute if each.name == name), None)
    if old is not None and old.HasField("t"):
        _change_tensor(old.t, rng)
        return
    examples = {"INT": 1, "FLOAT": 1.0, "INTS": [1] * rng.choice([1, 2, 2, 4]), "FLOATS": [1.0]}
    if declared[name].type.name in examples:
        value = examples[declared[name].type.name]
        if old is not None:
            value = onnx.helper.get_attribute_value(old)
            node.attribute.remove(old)
        with contextlib.suppress(ValueError, TypeError):
            node.attribute.append(onnx.helper.make_attribute(name, changed(value, rng)))


def mutated_onnx(model, rng):
    model = copy.deepcopy(model)
    for _ in range(rng.choice([1, 1, 2])):
        graph = rng.choice(list(_onnx_graphs(model.graph)))
        nodes, kind = list(graph.node), rng.random()
        names = [each.name for each in (*graph.input, *graph.initializer)]
        names += [name for node in nodes for name in node.output]
        if kind < 0.1 and graph.input and graph.input[0].type.tensor_type.shape.dim:
            rng.choice(list(graph.input[0].type.tensor_type.shape.dim)).dim_value = rng.choice(HUGE)
        elif kind < 0.4 and graph.initializer:
            _change_tensor(rng.choice(list(graph.initializer)), rng)
        elif kind < 0.8 and nodes:
            _change_onnx_attribute(rng.choice(nodes), rng)
        elif kind < 0.93 and nodes:
            inputs = rng.choice(nodes).input
            if inputs:
                inputs[rng.randrange(len(inputs))] = rng.choice([*names, ""])
        elif declarations := rng.choice([graph.input, graph.output]):
            del declarations[rng.randrange(len(declarations))]
    return model


# Using a file.


def _sum_of_floats(results):
    results = results if isinstance(results, tuple) else [results]
    return sum((np.sum(y) for y in results if y.dtype.kind == "f"), np.float64(0))


def use(path, inputs):
    """Loads, inspects, calls and differentiates. Gives how many of these steps were not refused.

    Any error escapes but ours and a refused allocation.
    """
    done = 0
    with contextlib.suppress(nnvm.NNVMError, MemoryError):
        model = nnvm.load(path, params={})
        done += 1
        given = {x.name: inputs[x.name] for x in model.graph.variables if x.name in inputs}
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            shapes = [f"--shape={name}={list(x.shape)}" for name, x in given.items()]
            done += any(cli.main(["inspect", str(path), *x]) == 0 for x in (shapes, []))
        model(**given)
        done += 1
        if floats := {name: x for name, x in given.items() if x.dtype.kind == "f"}:
            nnvm.grad(lambda floats: _sum_of_floats(model(**given | floats)))(floats)
        done += 1
    return done
