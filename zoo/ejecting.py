"""Gathers a network's source, and the private code that it uses, into one file."""

import ast
import inspect
import sys
from collections.abc import Iterator
from dataclasses import MISSING, dataclass, fields
from functools import cache
from importlib import import_module
from importlib.util import resolve_name

from .networks.base import Network

_HEADER = '''"""{summary}

Made from {model}, and yours to change. Importing this file registers {name!r}:

    import {name}
    import zoo
    from ray.rllib.algorithms.ppo import PPOConfig

    config = zoo.configure(PPOConfig().environment(ENV), {name!r}{keywords})
    config.build_algo().train()

After a change, run `zoo check {name}.py --env ENV{flags}`.
"""'''


@dataclass(frozen=True)
class Definition:
    name: str
    module: str
    node: ast.stmt
    text: str


def ejected_source(network_class: type[Network], model: str, name: str) -> str:
    """`name`, an identifier, is the file's and its model's."""
    gatherer = _Gatherer(network_class.__module__)
    main = _definitions(network_class.__module__)[network_class.__name__]
    summary = (inspect.getdoc(network_class) or "").partition("\n")[0]
    body = gatherer.gather(main)
    required = [
        option.name for option in fields(network_class.Options) if option.default is MISSING
    ]
    keywords = "".join(f", {option}=..." for option in required)
    flags = "".join(f" -o {option}=..." for option in required)
    head = _HEADER.format(summary=summary, model=model, name=name, keywords=keywords, flags=flags)
    head += f"\n\n{gatherer.import_lines()}"
    # Constants stand closer together than classes and functions.
    for definition in body:
        is_constant = isinstance(definition.node, ast.Assign | ast.AnnAssign)
        head += "\n\n" + "\n" * (not is_constant or "\n\n\n" in head) + definition.text
    return f'{head}\n\n\nzoo.register("{name}", {main.name}, replace=True)\n'


class _Gatherer:
    def __init__(self, home: str) -> None:
        self._home = home
        self._imports: dict[str, set[str]] = {}
        self._plain_imports = {"zoo"}

    def gather(self, main: Definition) -> list[Definition]:
        """Constants, the network, then its parts; each after what its own definition needs."""
        found = [main]
        for definition in found:
            found += [used for used in self._uses(definition, in_bodies=True) if used not in found]
        ordered: list[Definition] = []

        def place(definition: Definition) -> None:
            if definition not in ordered:
                for needed in self._uses(definition, in_bodies=False):
                    place(needed)
                ordered.append(definition)

        for definition in sorted(
            found, key=lambda d: isinstance(d.node, ast.ClassDef | ast.FunctionDef)
        ):
            place(definition)
        return ordered

    def import_lines(self) -> str:
        lines = [(name, f"import {name}") for name in sorted(self._plain_imports)]
        lines += [
            (module, f"from {module} import {', '.join(sorted(names))}")
            for module, names in sorted(self._imports.items())
        ]
        groups = [
            [
                line
                for module, line in lines
                if (module.partition(".")[0] in sys.stdlib_module_names) == is_standard
            ]
            for is_standard in (True, False)
        ]
        return "\n\n".join("\n".join(group) for group in groups)

    def _uses(self, definition: Definition, in_bodies: bool) -> list[Definition]:
        names = dict.fromkeys(_names(definition.node, in_bodies))
        used = (self._resolve(definition.module, name) for name in names)
        return [other for other in used if other and other != definition]

    def _resolve(self, module: str, name: str) -> Definition | None:
        """The definition to copy, unless the name is a local, or can be imported."""
        if name in _definitions(module):
            if module == self._home or name not in import_module("zoo").__all__:
                return _definitions(module)[name]
            self._imports.setdefault("zoo", set()).add(name)
        elif name in _imports(module):
            source = _imports(module)[name]
            if source is None:
                self._plain_imports.add(name)
            elif source.partition(".")[0] == "zoo":
                return self._resolve(source, name)
            else:
                self._imports.setdefault(source, set()).add(name)
        return None


@cache
def _definitions(module: str) -> dict[str, Definition]:
    source = inspect.getsource(import_module(module))
    lines, found = source.splitlines(), {}
    for node in ast.parse(source).body:
        match node:
            case ast.ClassDef(name=name) | ast.FunctionDef(name=name):
                start = min(part.lineno for part in [node, *node.decorator_list])
            case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
                start = node.lineno
            case _:
                continue
        while lines[start - 2].startswith("#"):
            start -= 1
        found[name] = Definition(name, module, node, "\n".join(lines[start - 1 : node.end_lineno]))
    return found


@cache
def _imports(module: str) -> dict[str, str | None]:
    """The module that each imported name comes from, or None for a module itself."""
    found: dict[str, str | None] = {}
    for node in ast.parse(inspect.getsource(import_module(module))).body:
        if isinstance(node, ast.Import):
            found |= dict.fromkeys(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
            found |= dict.fromkeys((alias.name for alias in node.names), source)
    return found


def _names(node: ast.AST, in_bodies: bool) -> Iterator[str]:
    """A function's body needs its names only when it runs."""
    if isinstance(node, ast.Name):
        yield node.id
    for child in ast.iter_child_nodes(node):
        if in_bodies or not (isinstance(node, ast.FunctionDef) and child in node.body):
            yield from _names(child, in_bodies)
