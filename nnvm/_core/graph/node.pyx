"""Immutable nodes, the entries that name their outputs, and the base of operators.

Nothing here recurses on the depth of a graph, not even deallocation.
"""

cimport cython

from nnvm._core.graph.values cimport Attrs, Literal, TensorType

from nnvm._core.graph.values import MAX_RANK
from nnvm.errors import IndexingError, NNVMError


cdef extern from "Python.h":
    bint PyObject_GC_IsTracked(object value)
    void PyObject_GC_UnTrack(void* value)

OPS = {}

cdef Attrs _NO_ATTRS = Attrs()
cdef Py_ssize_t _MAX_REMEMBERED_TYPES = 512


@cython.final
cdef class Roles:
    """The operators of the nodes that the core itself builds. Those who define them fill it in."""

    cdef public Op plus, minus, times, divided_by, negated  # Python's arithmetic on entries
    cdef public Op literal, sequence  # what a number or an array, and a list of entries, become
    cdef public Op identity  # carries control dependencies for a variable
    cdef public Op select, conjunction  # apply and join the masks of cotangents


cdef Roles _roles = Roles()
ROLES = _roles


cdef inline Node _build(Op op, tuple inputs):
    if op is None:
        raise TypeError("no operator has been given this role yet")
    return op.apply(inputs)


@cython.final
@cython.no_gc
cdef class Inferred:
    """The types of one use of an operator. Nodes that use it alike share this object."""


cdef class Op:
    """What the core needs of an operator. `nnvm.ops.Operator` adds the rest.

    With a `num_outputs` of 0, `count_outputs` tells from a node's attributes.
    """

    def __init__(
        self, str name, Fusion fusion, int num_outputs, int cost, bint pure, bint reads_context
    ):
        self.name = name
        self.fusion = fusion
        self.num_outputs = num_outputs
        self.cost = cost
        self.pure = pure
        self.reads_context = reads_context
        self._inferred = {}

    def __call__(self, *inputs, **attrs):
        """A new node on `inputs`, in which numbers and arrays become constants."""
        return self.build(inputs, attrs) if attrs else self.apply(inputs)

    def __repr__(self):
        return f"<operator {self.name}>"

    cdef Node apply(self, tuple inputs):
        if self._default_attrs is None:
            self._default_attrs = self.parse_attrs({}) or _NO_ATTRS
        return _new_node(self, _as_entries(inputs), self._default_attrs)

    cdef Inferred infer_outputs(self, tuple input_types, Attrs attrs):
        key = input_types if attrs is _NO_ATTRS else (input_types, attrs)
        cdef Inferred inferred = self._inferred.get(key)
        if inferred is None:
            inferred = _new_inferred(input_types, attrs, self.infer(*input_types, **attrs))
            if not input_types or _holds_data(attrs):
                return inferred
            if len(self._inferred) >= _MAX_REMEMBERED_TYPES:
                self._inferred.clear()
            self._inferred[key] = inferred
        self._latest = inferred
        return inferred


cdef bint _holds_data(Attrs attrs) except -1:
    """Whether there is an array or a subgraph among them, which a cache must not keep alive."""
    for value in attrs.values():
        if type(value) is Literal or hasattr(value, "outputs"):
            return True
    return False


cdef Inferred _new_inferred(tuple inputs, Attrs attrs, outputs):
    cdef Inferred inferred = Inferred.__new__(Inferred)
    inferred.inputs, inferred.attrs = inputs, attrs
    inferred.outputs = (outputs,) if type(outputs) is TensorType else tuple(outputs)
    # One object for a type that passes through, so that the next node knows it at a glance.
    if inputs and len(inferred.outputs) == 1 and inferred.outputs[0] == inputs[0]:
        inferred.outputs = inputs[:1]
    return inferred


@cython.no_gc
cdef class Entry:
    """One output of a node. A node is its own first entry.

    `version` counts the writes to a variable that come before this reading of it. Arithmetic on
    entries builds nodes, so that rules read as formulas.
    """

    cdef Node producer(self):
        return <Node>self if type(self) is Node else (<Port?>self)._node

    cdef TensorType inferred(self):
        return <TensorType>self.producer().inferred_types()[self.index]

    def __init__(self):
        raise TypeError("entries come from nodes")

    @property
    def node(self):
        return self.producer()

    @property
    def type(self):
        return self.inferred()

    @property
    def shape(self):
        return self.inferred().shape

    @property
    def dtype(self):
        return self.inferred().dtype

    def __add__(self, other):
        return _build(_roles.plus, (self, other))

    def __radd__(self, other):
        return _build(_roles.plus, (other, self))

    def __sub__(self, other):
        return _build(_roles.minus, (self, other))

    def __rsub__(self, other):
        return _build(_roles.minus, (other, self))

    def __mul__(self, other):
        return _build(_roles.times, (self, other))

    def __rmul__(self, other):
        return _build(_roles.times, (other, self))

    def __truediv__(self, other):
        return _build(_roles.divided_by, (self, other))

    def __rtruediv__(self, other):
        return _build(_roles.divided_by, (other, self))

    def __neg__(self):
        return _build(_roles.negated, (self,))


@cython.final
@cython.no_gc
cdef class Port(Entry):
    """An output of a node other than the first, or a later version of a variable."""

    def __hash__(self):
        return hash((self._node, self.index, self.version))

    def __eq__(self, other):
        if type(other) is not Port:
            return NotImplemented
        cdef Port that = other
        return self._node is that._node and (self.index, self.version) == (that.index, that.version)

    def __repr__(self):
        return f"{self._node!r}[{self.index}]"


cdef class Handle:
    """The base of users' objects that stand for an entry, so that operators accept them."""

    def __init__(self, Entry entry):
        self._entry = entry

    cpdef Entry to_entry(self):
        if self._entry is None:
            raise TypeError("this object was never given an entry")
        return self._entry


cdef list _released = []
cdef bint _releasing = False


@cython.final
@cython.no_gc
cdef class Node(Entry):
    """An operator applied to entries. `source` is the user's line that made it.

    `control_deps` are nodes that must run first. `user_attrs` hold text that no operator reads.
    """

    def __init__(self, Op op not None, inputs, Attrs attrs not None, str name=None, source=None):
        if self.op is not None:
            raise TypeError("a node cannot be changed")
        _set_up(self, op, _as_entries(tuple(inputs)), attrs or _NO_ATTRS)
        self.name = name
        self.source = source

    def __dealloc__(self):
        # Only the outermost call releases inputs, so a long chain is freed in a loop.
        global _releasing
        _released.append(self.inputs)
        if self.control_deps:
            _released.append(self.control_deps)
        self.inputs = self.control_deps = None
        if not _releasing:
            _releasing = True
            while _released:
                _released.pop()
            _releasing = False

    @property
    def outputs(self):
        return tuple([self.output(index) for index in range(self.num_outputs)])

    cpdef Entry output(self, int index):
        if index == 0:
            return self
        if not 0 < index < self.num_outputs:
            raise IndexingError(f"{self.label} has {self.num_outputs} outputs, and no {index}")
        return _new_port(self, index, 0)

    cpdef Entry at_version(self, int version):
        return _new_port(self, 0, version) if version else self

    cpdef Node with_inputs(self, tuple inputs):
        """The same operation on other entries."""
        cdef Node node = _new_node(self.op, _as_entries(inputs), self.attrs)
        node.control_deps, node.user_attrs = self.control_deps, self.user_attrs
        node.name, node.source = self.name, self.source
        return node

    def replace(self, *, str name=None, control_deps=None, user_attrs=None):
        """A copy that differs in what is given."""
        cdef Node node = self.with_inputs(self.inputs)
        if name is not None:
            node.name = name
        if control_deps is not None:
            node.control_deps = tuple([as_entry(each).producer() for each in control_deps])
        if user_attrs is not None:
            node.user_attrs = Attrs(user_attrs)
        return node

    @property
    def label(self):
        """How errors speak of this node."""
        return self.op.name if self.name is None else f"{self.op.name} '{self.name}'"

    def blame(self, error):
        """Makes one of our errors name this node and its line, and returns it."""
        if error.node_label is None and self.source is not None:
            error.location = self.source.quote()
        if error.node_label != self.label:
            error.message, error.node_label = f"{self.label}: {error.message}", self.label
        return error

    def __repr__(self):
        return f"<node {self.label}>"

    def infer(self, tuple input_types not None, environment):
        """The output types for these input types."""
        return self.apply_rule(input_types, environment).outputs

    cdef Inferred apply_rule(self, tuple input_types, environment):
        try:
            if not self.op.reads_context:
                return self.op.infer_outputs(input_types, self.attrs)
            outputs = self.op.infer_in(environment, self, input_types)
            return _new_inferred(input_types, None, outputs)
        except NNVMError as error:
            raise self.blame(error) from None

    cdef tuple inferred_types(self):
        """Output types from the declarations upstream. Nodes never change, so they are kept."""
        if self._inferred is not None or self.infer_from_inputs():
            return self._inferred.outputs
        cdef list pending = [self]
        cdef Node node
        while pending:
            node = pending[len(pending) - 1]
            if node._inferred is not None or node.infer_from_inputs():
                pending.pop()
                continue
            for entry in node.inputs:
                if producer_of(entry)._inferred is None:
                    pending.append(producer_of(entry))
        return self._inferred.outputs

    cdef int infer_from_inputs(self) except -1:
        """Whether the inputs had their types, so that this node now has its own."""
        cdef Inferred latest = self.op._latest, known
        cdef Py_ssize_t position, count = len(self.inputs)
        cdef bint same = latest is not None and latest.attrs is self.attrs
        same = same and len(latest.inputs) == count
        for position in range(count):
            entry = self.inputs[position]
            known = producer_of(entry)._inferred
            if known is None:
                return False
            same = same and known.outputs[(<Entry>entry).index] is latest.inputs[position]
        if not same:
            input_types = tuple([(<Entry>entry).inferred() for entry in self.inputs])
            latest = self.apply_rule(input_types, None)
        self._inferred = latest
        return True


cdef inline _set_up(Node node, Op op, tuple inputs, Attrs attrs):
    node.op, node.inputs, node.attrs = op, inputs, attrs
    node.control_deps, node.user_attrs = (), _NO_ATTRS
    node.num_outputs = op.num_outputs or op.count_outputs(attrs)


cdef Node _new_node(Op op, tuple inputs, Attrs attrs):
    cdef Node node = Node.__new__(Node)
    _set_up(node, op, inputs, attrs)
    return node


cdef Port _new_port(Node node, int index, int version):
    cdef Port port = Port.__new__(Port)
    port._node, port.index, port.version = node, index, version
    return port


cdef tuple _as_entries(tuple values):
    for value in values:
        if type(value) is not Node:
            values = tuple([as_entry(value) for value in values])
            break
    # Nodes are in no cycle, and a million tuples would slow every collection.
    if values and PyObject_GC_IsTracked(values):
        PyObject_GC_UnTrack(<void*>values)
    return values


def holds_handles(sequence, int depth=0):
    """Whether a nested list holds a symbol or a tracer, so that it is no constant."""
    for item in sequence:
        if isinstance(item, (Handle, Entry)):
            return True
        if isinstance(item, (list, tuple)) and depth < MAX_RANK and holds_handles(item, depth + 1):
            return True
    return False


cpdef Entry as_entry(value):
    """An entry itself, the entry that a symbol or tracer stands for, or a new constant."""
    if type(value) is Node or type(value) is Port:
        return value
    if isinstance(value, Handle):
        return (<Handle>value).to_entry()
    if isinstance(value, (list, tuple)) and holds_handles(value):
        return _build(_roles.sequence, tuple(value))
    cdef Literal literal = Literal(value)
    cdef Node node = _new_node(<Op?>_roles.literal, (), Attrs(value=literal))
    node._inferred = _new_inferred((), None, literal.type)
    return node


cpdef attribute_to(Entry entry, source):
    """Records `source` on the freshly built nodes behind `entry`."""
    cdef Node node = entry.producer()
    cdef list pending = None
    if source is None or node.source is not None:
        return
    node.source = source
    while True:
        for entry in node.inputs:
            if entry.producer().source is None:
                entry.producer().source = source
                if pending is None:
                    pending = []
                pending.append(entry.producer())
        if not pending:
            return
        node = pending.pop()
