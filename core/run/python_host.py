"""Imports the Python objects that an experiment names, for `ablate`; see python.h.

    python_host.py OBJECT...                        prints what they depend on, as JSON
    python_host.py OBJECT... -- PROGRAM ARGUMENT... runs the program in this process

An object is `package.module.Name`, `package.module:Name` or `/folder/file.py:Name`.
"""

from __future__ import annotations

import ast
import contextlib
import ctypes
import difflib
import functools
import importlib
import importlib.machinery
import importlib.metadata
import importlib.util
import json
import os
import signal
import site
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

BAD_INPUT = 2


class Refusal(Exception):
    """What the user can mend."""


@functools.cache
def import_file(path: Path) -> ModuleType:
    """Its neighbours can be imported, as those of a script can."""
    if not path.is_file():
        raise Refusal(f"there is no file {path}")
    sys.path.insert(0, str(path.parent))
    name = path.stem
    while name in sys.modules:
        name += "_"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def split(text: str) -> tuple[str, str]:
    place, _, name = text.rpartition(":" if ":" in text else ".")
    if not place or not name or text.endswith(".py"):
        raise Refusal("write it as package.Name or as file.py:Name")
    return place, name


def module_of(text: str) -> ModuleType:
    place = split(text)[0]
    return import_file(Path(place)) if place.endswith(".py") else importlib.import_module(place)


def find(text: str) -> Any:
    """The object that an option's value names. Plugins call this."""
    place, name = split(text)
    module = module_of(text)
    if not hasattr(module, name):
        names = {known.lower(): known for known in dir(module) if known[0].isupper()}
        near = difflib.get_close_matches(name.lower(), names, 1)
        raise Refusal(
            f"{place} has no {name}" + "".join(f"; did you mean {names[n]}?" for n in near)
        )
    return getattr(module, name)


@functools.cache
def plugin_module(name: str, source: str) -> ModuleType:
    """A module from the source that a plugin carries. Plugins call this."""
    module = sys.modules[f"ablate_{name}"] = ModuleType(f"ablate_{name}")
    exec(compile(source, f"<plugin {name}>", "exec"), vars(module))
    return module


def explain(problem: BaseException) -> str:
    if isinstance(problem, Refusal):
        return str(problem)
    if isinstance(problem, ModuleNotFoundError):
        return (
            f"{sys.executable} has no module '{problem.name}'. Install it there, activate another "
            "environment, or name its interpreter in ABLATE_PYTHON. A class in a file of your own "
            "is written as file.py:Name"
        )
    last = traceback.extract_tb(problem.__traceback__)[-1]
    place = "" if isinstance(problem, SyntaxError) else f"{last.filename}:{last.lineno}: "
    return f"{place}{type(problem).__name__}: {problem}"


def lies_in(path: str, folders: list[str]) -> bool:
    return any(Path(path).resolve().is_relative_to(Path(folder).resolve()) for folder in folders)


def is_installed(path: str) -> bool:
    return lies_in(path, [*site.getsitepackages(), site.getusersitepackages()])


def is_standard(path: str) -> bool:
    return not is_installed(path) and lies_in(path, [sysconfig.get_path("stdlib")])


def imports_of(path: str, name: str) -> Iterator[str]:
    """From the source, so that imports within functions count too. Some are no modules."""
    package = name if Path(path).stem == "__init__" else name.rpartition(".")[0]
    for node in ast.walk(ast.parse(Path(path).read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{base}.{alias.name}" for alias in node.names)


def locate(name: str, folder: str | None) -> Iterator[tuple[str, str]]:
    """The files of a module and of the packages around it, without importing any."""
    top, *rest = name.split(".")
    spec = importlib.machinery.PathFinder.find_spec(top, [folder]) if folder else None
    with contextlib.suppress(ValueError):  # a module that was made without a spec
        spec = spec if spec and spec.origin else importlib.util.find_spec(top)
    while spec:
        if spec.has_location and spec.origin:
            yield spec.name, spec.origin
        if not rest or not spec.submodule_search_locations:
            return
        inner = f"{spec.name}.{rest.pop(0)}"
        spec = importlib.machinery.PathFinder.find_spec(inner, spec.submodule_search_locations)


def version_of(package: str) -> str:
    version = getattr(sys.modules.get(package), "__version__", "")
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        version = version or importlib.metadata.version(package)
    return str(version)


def sources_of(text: str) -> dict[str, dict[str, str]]:
    """The files that define the object and its bases, all that the user's own files among them
    import, and the versions of the installed packages that any of these belong to."""
    found, place = find(text), split(text)[0]
    folder = str(Path(place).parent) if place.endswith(".py") else None
    named = module_of(text)
    bases = getattr(found, "__mro__", [found])
    modules = [named, *(sys.modules.get(getattr(base, "__module__", "")) for base in bases)]
    waiting = [(m.__name__, m.__file__) for m in modules if m and getattr(m, "__file__", None)]
    defining = {path for _, path in waiting}
    files: dict[str, str] = {}
    versions = {"python": ".".join(map(str, sys.version_info[:2]))}
    while waiting:
        name, path = waiting.pop()
        if not path or path in files.values() or is_standard(path):
            continue
        if is_installed(path):
            package = name.partition(".")[0]
            versions[package] = versions.get(package) or version_of(package)
        elif path.endswith(".py"):
            waiting += [pair for other in imports_of(path, name) for pair in locate(other, folder)]
        if path in defining or not is_installed(path):
            # The name under which a file was imported depends on what came before it.
            files[Path(place).name if folder and name == named.__name__ else name] = path
    return {"files": files, "versions": versions}


def check_modules_differ(sources: dict[str, dict[str, dict[str, str]]]) -> None:
    """One process has one module of each name, whichever file imports it."""
    seen: dict[str, str] = {}
    for files in (found["files"] for found in sources.values()):
        for name, path in files.items():
            if not name.endswith(".py") and seen.setdefault(name, path) != path:
                raise Refusal(f"{seen[name]} and {path} are both the module '{name}'; rename one")


def describe(objects: list[str]) -> Any:
    """Their sources, or a text that says why there are none."""
    sources: dict[str, dict[str, dict[str, str]]] = {}
    for text in objects:
        try:
            sources[text] = sources_of(text)
            check_modules_differ(sources)
        except (Exception, SystemExit) as problem:
            return f"cannot import {text}: {explain(problem)}"
    return sources


def run_program(words: list[str]) -> int:
    # Python has changed how these are handled, and the program expects them as a shell leaves them.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    program = ctypes.CDLL(str(Path(__file__).with_name("program.so")))
    arguments = (ctypes.c_char_p * (len(words) + 1))(*map(os.fsencode, words), None)
    return int(program.ablate_main(len(words), arguments))


def main(words: list[str]) -> int:
    with contextlib.suppress(ValueError):
        sys.path.remove(str(Path(__file__).resolve().parent))
    end = words.index("--") if "--" in words else len(words)
    # Standard output is for results alone. The imports come before the program's, so that PyTorch
    # gets the cuBLAS that it was built for.
    results = os.dup(1)
    os.dup2(2, 1)
    sources = describe(words[:end])
    os.dup2(results, 1)
    os.close(results)
    if end == len(words):
        print(json.dumps(sources))
        return 0
    sys.stdout = sys.stderr
    if isinstance(sources, str) and words[end + 2] != "worker":  # whose runner says it
        print(f"ablate: {sources}")
        return BAD_INPUT
    return run_program(words[end + 1 :])


if __name__ == "__main__":
    # An orderly end would take a second, and free tensors whose device is gone.
    os._exit(main(sys.argv[1:]))
