"""The Python blocks of each page run in order, in one namespace. Doctests must print as shown."""

import doctest
import re
import sys
import textwrap
from types import ModuleType

import pytest
from checkout import ROOT

import nnvm

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PYTHON_BLOCK = re.compile(r"^ *```(?:python|pycon) *\n(.*?)^ *```", re.MULTILINE | re.DOTALL)


def run_doctest(source, namespace, page, line):
    test = doctest.DocTestParser().get_doctest(source, {}, page.name, str(page), line)
    test.globs = namespace  # the parser would work on a copy
    report = []
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS)
    result = runner.run(test, out=report.append, clear_globs=False)
    assert not result.failed, "".join(report)


def run_page(page, namespace):
    text = page.read_text(encoding="utf-8")
    for block in PYTHON_BLOCK.finditer(text):
        source = textwrap.dedent(block[1])
        line = text.count("\n", 0, block.start(1))
        if re.search(r"^>>> ", source, re.MULTILINE):
            run_doctest(source, namespace, page, line)
        else:
            # The padding makes tracebacks and our own errors quote the right line of the page.
            exec(compile("\n" * line + source, str(page), "exec"), namespace)


@pytest.fixture
def namespace(tmp_path, monkeypatch, own_operators):
    """The globals of a script in an empty folder. Pickle and dataclasses look up its module."""
    module = ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", module)
    monkeypatch.chdir(tmp_path)
    threads = nnvm.get_num_threads()
    yield vars(module)
    nnvm.set_num_threads(threads)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_runs(page, namespace):
    if not PYTHON_BLOCK.search(page.read_text(encoding="utf-8")):
        pytest.skip("the page has no Python blocks")
    if "import onnxruntime" in page.read_text(encoding="utf-8"):
        pytest.importorskip("onnxruntime")
    run_page(page, namespace)


def write_page(folder, *blocks):
    page = folder / "page.md"
    page.write_text("".join(f"Text.\n```python\n{block}\n```\n" for block in blocks))
    return page


def test_blocks_of_both_forms_share_their_names(tmp_path, namespace):
    run_page(write_page(tmp_path, "a = 1", ">>> b = a + 1\n>>> b\n2", "c = b + 1"), namespace)
    assert namespace["c"] == 3


def test_wrong_output_fails_at_its_line(tmp_path, namespace):
    with pytest.raises(AssertionError, match=r'page\.md", line 7'):
        run_page(write_page(tmp_path, "a = 1", ">>> a\n2"), namespace)
