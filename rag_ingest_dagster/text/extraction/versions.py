"""Fingerprints of the code that turns a file into text, so that a fix is never hidden by a cached result."""

import functools
import hashlib
import importlib.metadata
import inspect
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import CodeType
from typing import Any

_HERE = Path(__file__).parent
_CONSTANTS = (str, bytes, int, float, type(None))
_DISTRIBUTIONS = {"PIL": "pillow", "spellchecker": "pyspellchecker", "oxmsg": "python-oxmsg", "pptx": "python-pptx"}
_USED_WITHOUT_IMPORT = {"elements": ["unstructured"], "docx": ["python-docx"], "ocr": ["tesseract"]}


def digest(*parts: str) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _source(name: str) -> str:
    """Empty unless it is one of our modules."""
    files = (_HERE / "readers" / f"{name}.py", _HERE.parent / f"{name}.py")
    return next((file.read_text(encoding="utf-8") for file in files if file.exists()), "")


def _imported(source: str) -> Iterator[str]:
    """Libraries, readers and the modules of `text`."""
    for module, names in re.findall(r"^ *(?:from|import) ([\w.]+)(?: import (.+))?", source, re.MULTILINE):
        library, (package, _, name) = module.partition(".")[0], module.rpartition(".")
        if name == "readers":
            yield from names.split(", ")
        elif package.endswith((".text", ".readers")) and name != "extraction":
            yield name
        elif library not in sys.stdlib_module_names and library != "rag_ingest_dagster":
            yield _DISTRIBUTIONS.get(library, library)


@functools.cache
def parts_of(*readers: str, with_pictures: bool) -> list[str]:
    """The modules and libraries that shape these readers' results: all that they import, at any remove."""
    parts = list({*readers, "decoding", "embedded"})
    for part in parts:
        used = {*_imported(_source(part)), *_USED_WITHOUT_IMPORT.get(part, ())}
        parts += used.difference(parts, [] if with_pictures else ["pictures"])
    return sorted(parts)


@functools.cache
def part_version(name: str) -> str:
    """Of one of our modules, of Tesseract, or of an installed library, which is not imported."""
    if source := _source(name):
        return digest(source)
    if name != "tesseract":
        return importlib.metadata.version(name)
    if not shutil.which(name):
        return "missing"
    return subprocess.run([name, "--version"], capture_output=True, text=True, check=False).stdout.partition("\n")[0]


def lacking_ocr_languages(languages: Iterable[str]) -> list[str] | None:
    """None if Tesseract itself is missing. Asks each time, since they may be installed while we run."""
    if not shutil.which("tesseract"):
        return None
    listing = subprocess.run(["tesseract", "--list-langs"], capture_output=True, text=True, check=False).stdout
    return [language for each in languages for language in each.split("+") if language not in listing.splitlines()]


def function_version(function: Any) -> str:
    """Covers the function, the constants that it refers to, and what it calls in its own module."""
    while isinstance(inner := getattr(function, "func", None), functools.partial):
        function = inner
    module = getattr(inspect.unwrap(getattr(function, "func", function)), "__module__", None)
    return digest(*_describe(function, module, set()))


def _describe(value: Any, module: str | None, seen: set[int]) -> Iterator[str]:
    """Leaves out addresses, line numbers and mutable state, which differ between processes that run the same code."""
    if isinstance(value, _CONSTANTS):
        yield repr(value)
    elif isinstance(value, frozenset):
        yield from sorted(digest(*_describe(item, module, set(seen))) for item in value)
    elif isinstance(value, tuple):
        for item in value:
            yield from _describe(item, module, seen)
    elif isinstance(value, CodeType):
        yield from _describe((value.co_code, value.co_names, value.co_consts), module, seen)
    elif isinstance(value, functools.partial):
        yield from _describe((value.func, value.args, tuple(value.keywords.items())), module, seen)
    elif inspect.ismethod(value):
        yield from _describe((value.__func__, type(value.__self__)), module, seen)
    elif id(value) not in seen:
        seen.add(id(value))
        yield getattr(value, "__qualname__", type(value).__qualname__)
        if getattr(value, "__module__", None) == module:
            yield from _describe(_references(value), module, seen)


def _references(value: Any) -> tuple[Any, ...]:
    value = inspect.unwrap(value)
    if inspect.isclass(value):
        return tuple(member for name, member in vars(value).items() if callable(member) or not name.startswith("__"))
    if not inspect.isfunction(value):
        return (type(value),)
    named = tuple(value.__globals__[name] for name in _names(value.__code__) if name in value.__globals__)
    enclosed = tuple(cell.cell_contents for cell in value.__closure__ or ())
    return value.__code__, value.__defaults__, tuple((value.__kwdefaults__ or {}).items()), named, enclosed


def _names(code: CodeType) -> Iterator[str]:
    yield from (name for name in code.co_names if not name.startswith("__"))
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
