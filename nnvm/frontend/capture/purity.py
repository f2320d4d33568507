"""What is known of the effects of libraries' functions. One that is not listed may do anything."""

import builtins
import enum
import sys
import types
from types import ModuleType

from nnvm.frontend.capture.origin import is_library


class Manner(enum.Enum):
    INERT = enum.auto()  # It only works on what it is given, and stand-ins will do.
    PURE = enum.auto()  # The same, but it needs real objects.
    DRAW = enum.auto()  # It advances its random generator, and nothing else.
    OUTSIDE = enum.auto()  # It reads or changes the world, but leaves its arguments alone.
    UNKNOWN = enum.auto()
    INSPECTING = enum.auto()  # It looks at the running frames, or ends them.


# A module, a class or a function. The longest name that fits decides.
_NAMES = {
    Manner.INERT: """builtins abc _abc array ast _ast bisect _bisect cmath collections _collections
        _collections_abc contextlib copy copyreg dataclasses datetime _datetime
        difflib enum fnmatch fractions functools _functools heapq _heapq inspect itertools keyword
        math numbers operator _operator re _sre reprlib statistics string struct _struct textwrap
        types typing _typing annotationlib unicodedata argparse.Namespace _thread.lock _thread.RLock
        _thread.allocate_lock threading.RLock os.PathLike pprint.pformat sys.getsizeof sys.intern
        sys.flags sys.float_info sys.int_info sys.version_info _pytest nnvm numpy.errstate
        numpy.geterr numpy.seterr numpy.ma.isMaskedArray numpy.ma.getmask numpy.ma.is_masked
        numpy.ma.is_mask""",
    Manner.PURE: """numpy scipy.constants scipy.fft scipy.fftpack scipy.integrate scipy.interpolate
        scipy.linalg scipy.ndimage scipy.optimize scipy.signal scipy.sparse scipy.spatial
        scipy.special scipy.stats scipy.cluster scipy._lib scipy._external pandas xarray
        astropy.units astropy.constants pint json.dumps json.loads posix.fspath posixpath.join
        posixpath.basename posixpath.dirname posixpath.split posixpath.splitext posixpath.normpath
        pathlib.PurePath pathlib.PurePosixPath logging.getLogger
        logging.Logger.isEnabledFor logging.Logger.getEffectiveLevel _contextvars.ContextVar.get
        _thread.get_ident sys.getrecursionlimit""",
    Manner.DRAW: "numpy.random.Generator numpy.random.RandomState",
    Manner.OUTSIDE: """builtins.print builtins.input builtins.open io.open _io.open
        _io.TextIOWrapper _io.StringIO os posix posixpath genericpath glob shutil tempfile pathlib
        logging pprint warnings _warnings time _csv json.dump json.load pickle.dump _pickle.dump
        matplotlib tqdm scipy.io numpy.load numpy.loadtxt numpy.genfromtxt numpy.fromfile
        numpy.fromregex numpy.save numpy.savez numpy.savez_compressed numpy.savetxt
        numpy.ndarray.tofile numpy.ndarray.dump numpy.random.default_rng datetime.datetime.now
        datetime.datetime.utcnow datetime.datetime.today datetime.date.today""",
    Manner.UNKNOWN: """numpy.random numpy.memmap numpy.ctypeslib numpy.lib.npyio numpy.lib.format
        numpy.testing numpy.f2py numpy.info numpy.show_config numpy.show_runtime numpy.seterrcall
        numpy.setbufsize numpy.set_printoptions numpy.printoptions os.readv posix.readv
        scipy.integrate.ode scipy.integrate.complex_ode scipy.integrate.OdeSolver
        scipy.fft.set_workers scipy.fft.set_backend scipy.fft.set_global_backend
        scipy.sparse.rand scipy.sparse.random scipy.sparse.random_array scipy.sparse.load_npz
        scipy.sparse.save_npz scipy.stats.QMCEngine scipy.stats.qmc scipy.stats.sampling
        scipy.special.seterr pandas.set_option pandas.option_context pandas.HDFStore
        pandas.ExcelWriter pandas.ExcelFile pandas.io pandas.plotting xarray.plot
        xarray.set_options statistics.NormalDist.samples contextlib.redirect_stdout
        contextlib.redirect_stderr contextlib.chdir""",
    Manner.INSPECTING: """builtins.breakpoint builtins.exit builtins.quit _sitebuiltins sys.exit
        sys._getframe sys.exc_info sys.exception inspect.currentframe inspect.stack inspect.trace
        traceback pdb logging.exception logging.Logger.exception logging.LoggerAdapter.exception""",
}
_MANNERS = {name: manner for manner, names in _NAMES.items() for name in names.split()}

# The exceptions among the functions and methods of what is pure.
_DRAWING = frozenset(["rvs", "resample", "sample", "random"])
_SEEDS = frozenset(["rng", "seed", "random_state"])
_FILE_PREFIXES = ("read_", "open_", "load_", "save_", "to_")
_CONVERTING = frozenset(
    """to_numpy to_list to_dict to_frame to_series to_value to_numeric to_datetime to_timedelta
    to_period to_timestamp to_records to_xarray to_dataset to_dataframe to_dataarray to_array
    to_pandas to_index to_masked_array to_tuples to_pydatetime to_base_units to_ss to_tf
    to_zpk to_discrete""".split()  # noqa: SIM905
)
_SHOWING = frozenset(
    ["plot", "hist", "boxplot", "info", "now", "utcnow", "today", "tofile", "dump"]
)
_OWN_TYPES = {each.__name__ for each in vars(types).values() if isinstance(each, type)} - {
    "PyCapsule"
}


def is_lapack_routine(value: object) -> bool:
    """Or one of BLAS. f2py's objects do not tell their module."""
    if type(value).__name__ != "fortran":
        return False
    modules = [sys.modules.get(f"scipy.linalg.{name}") for name in ("_flapack", "_fblas")]
    return any(value is each for module in filter(None, modules) for each in vars(module).values())


def public_name(definition: object) -> str:
    """That of a function, a class or a method, with its module."""
    if isinstance(definition, type):
        return f"{definition.__module__}.{definition.__qualname__}"
    if is_lapack_routine(definition):
        return f"scipy.linalg.lapack.{definition.__name__.split()[-1]}"  # type: ignore[attr-defined]
    owner = getattr(definition, "__self__", None)
    name = getattr(definition, "__name__", "")
    if owner is not None and not isinstance(owner, ModuleType):
        cls = owner if isinstance(owner, type) else type(owner)
        home = next((base for base in cls.__mro__ if name in vars(base)), cls)
        return f"{public_name(home)}.{name}"
    if declarer := getattr(definition, "__objclass__", None):
        return f"{public_name(declarer)}.{name}"
    if not name:
        return f"{public_name(type(definition))}.__call__"
    module = getattr(definition, "__module__", None) or getattr(owner, "__name__", "")
    return f"{module}.{getattr(definition, '__qualname__', name)}"


def manner_of(definition: object) -> Manner:
    """Of a function, a class, a method or another callable."""
    name = public_name(definition)
    manner = _listed(name) if is_library(name) else Manner.UNKNOWN
    if name.startswith("builtins.") and not _is_pythons_own(name.split(".")[1]):
        return Manner.UNKNOWN
    if name.startswith("pathlib.") and isinstance(definition, type):
        return Manner.PURE
    if manner is not Manner.PURE:
        return manner
    last = name.rpartition(".")[2]
    if name.startswith("scipy.stats") and last in _DRAWING:
        return Manner.UNKNOWN
    if name.startswith("scipy") and _takes_seed(definition):
        return Manner.UNKNOWN
    if name.startswith(("pandas", "xarray", "numpy.ma")):
        is_file = last.startswith(_FILE_PREFIXES) and last not in _CONVERTING
        if is_file or last in _SHOWING:
            return Manner.OUTSIDE
        return Manner.UNKNOWN if last in _DRAWING else manner
    return manner


def _is_pythons_own(name: str) -> bool:
    """A class that is written in C claims the module `builtins` if it names no other."""
    is_part = name.endswith("iterator") or name.startswith(("dict_", "odict_"))
    return is_part or name in _OWN_TYPES or hasattr(builtins, name)


def _takes_seed(definition: object) -> bool:
    function = getattr(definition, "__func__", definition)
    while hasattr(function, "__wrapped__"):
        function = function.__wrapped__
    code = getattr(function, "__code__", None)
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount] if code else ()
    name = getattr(definition, "__name__", "")
    if name == "iqr":  # Its `rng` is a range.
        return False
    return name == "random" or not _SEEDS.isdisjoint(names)


def _listed(name: str) -> Manner:
    """Private modules on the way do not count, nor do those of `numpy.random`."""
    first, *others = name.replace(".mtrand.", ".").replace(".ma.core.", ".ma.").split(".")
    parts = [first, *(x for x in others if not x.startswith("_") or x in ("_lib", "_external"))]
    for spelling in (name, *(".".join(parts[:n]) for n in range(len(parts), 0, -1))):
        if spelling in _MANNERS:
            return _MANNERS[spelling]
    return Manner.UNKNOWN


def may_be_folded(definition: object) -> bool:
    """Whether a call on constants can be made once, while the function is traced."""
    name = public_name(definition)
    is_numerical = name.startswith(("numpy.", "scipy.")) and not name.startswith("numpy.ma.")
    return is_numerical and manner_of(definition) is Manner.PURE
