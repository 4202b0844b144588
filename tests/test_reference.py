"""The API reference: every public name is in it, with a complete docstring and a real type."""

import ast
import inspect
import pkgutil
import re
from pathlib import Path
from typing import Any

import pytest
from numpydoc.docscrape import NumpyDocString
from numpydoc.validate import validate

import linkedmf as lmf
from linkedmf import plotting, tools

# The summary starts on the first line, and a longer description and See Also are optional.
OPTIONAL = {"GL01", "ES01", "SA01", "SA02", "SA03", "SA04"}

PUBLIC = {
    f"{space.__name__}.{name}": member
    for space in (lmf, lmf.tl, lmf.pl, lmf.recommend, lmf.datasets)
    for name in space.__all__
    if callable(member := getattr(space, name))
}
ENTRY = re.compile(r"^::: (\S+)(?:\n +options:\n +members:\s*\[(.*?)\])?", re.MULTILINE | re.DOTALL)
SHOWN = {
    name: re.findall(r"\w+", members)
    for name, members in ENTRY.findall(Path("docs/api.md").read_text("utf-8"))
}
MEMBERS = {f"{n}.{m}": getattr(PUBLIC[n], m) for n, members in SHOWN.items() for m in members}
DOCUMENTED = PUBLIC | {name: member for name, member in MEMBERS.items() if callable(member)}
FUNCTIONS = [name for name, member in DOCUMENTED.items() if not inspect.isclass(member)]


def sections(name):
    return NumpyDocString(inspect.getdoc(DOCUMENTED[name]) or "")


def is_exception(member):
    return inspect.isclass(member) and issubclass(member, Exception)


def test_the_reference_shows_every_public_name():
    assert SHOWN.keys() == PUBLIC.keys()
    assert "linkedmf.Decomposition.transform" in DOCUMENTED


@pytest.mark.parametrize("package", [lmf, tools, plotting, lmf.recommend, lmf.datasets])
def test_no_file_is_named_after_a_function_that_its_package_exports(package):
    """The reference would show the file's docstring in place of the function's."""
    exported = {name for name in package.__all__ if callable(getattr(package, name))}
    assert not exported & {module.name for module in pkgutil.iter_modules(package.__path__)}


@pytest.mark.parametrize("name", DOCUMENTED)
def test_numpydoc_accepts_the_docstring(name):
    assert [error for error in validate(name)["errors"] if error[0] not in OPTIONAL] == []


@pytest.mark.parametrize("name", DOCUMENTED)
def test_the_docstring_has_an_example(name):
    assert any(line.startswith(">>> ") for line in sections(name)["Examples"])


@pytest.mark.parametrize(
    "name", [n for n, member in DOCUMENTED.items() if not is_exception(member)]
)
def test_each_default_is_stated(name):
    """A default of None may be called optional. Any other is given after the word "default"."""
    types = {parameter.name: parameter.type for parameter in sections(name)["Parameters"]}
    wrong = {}
    for parameter in inspect.signature(DOCUMENTED[name]).parameters.values():
        default, stated = parameter.default, types.get(parameter.name, "")
        if default is parameter.empty:
            continue
        value = re.search(r"\bdefault:? (.+)", stated)
        if not value:
            correct = default is None and "optional" in stated
        else:
            simple = isinstance(default, str | int | float | None)
            correct = not simple or ast.literal_eval(value[1]) == default
        if not correct:
            wrong[parameter.name] = stated, default
    assert wrong == {}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_result_has_a_real_type(name):
    result = inspect.signature(DOCUMENTED[name]).return_annotation
    assert result not in (Any, "Any", inspect.Signature.empty)


@pytest.mark.parametrize("name", [name for name in MEMBERS if name not in DOCUMENTED])
def test_a_property_that_is_shown_has_a_docstring(name):
    assert MEMBERS[name].__doc__
