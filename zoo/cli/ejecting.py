"""Turns a network's source file into a file of the user's own."""

import ast
import inspect
import sys
from collections import defaultdict
from dataclasses import MISSING, fields
from importlib import import_module
from types import ModuleType

from ..core.network import Network

_LINE_LENGTH = 100
_PUBLIC_MODULES = "zoo", "zoo.layers"
_HEADER = '''"""{summary}

Made from {model}, and yours to change. Importing this file registers {name!r}:

    import {name}
    import zoo
    from ray.rllib.algorithms.ppo import PPOConfig

    config = zoo.configure(PPOConfig().environment(ENV), {name!r}{keywords})
    config.build_algo().train()

After a change, run `zoo check {name}.py --env ENV{flags}`.
"""'''

Imports = dict[str, set[str | None]]
"""The imported names by module, where None stands for the module itself."""


def ejected_source(network_class: type[Network], model: str, name: str) -> str:
    """Return the source of a file that defines the network, and registers it as `name`.

    `model` is the network's name in the zoo, and `name` is also the file's.
    """
    required = [field.name for field in fields(network_class.Options) if field.default is MISSING]
    header = _HEADER.format(
        summary=(inspect.getdoc(network_class) or "").partition("\n")[0],
        model=model,
        name=name,
        keywords="".join(f", {option}=..." for option in required),
        flags="".join(f" -o {option}=..." for option in required),
    )
    module = import_module(network_class.__module__)
    imports: Imports = defaultdict(set, zoo={"register"})
    code = _code_of(module, imports)
    for _, other in inspect.getmembers(module, inspect.isclass):
        if issubclass(other, Network) and not issubclass(network_class, other):
            code = code.replace(f"\n\n{inspect.getsource(other)}", "")
    code += f'\n\nregister("{name}", {network_class.__name__}, replace=True)\n'
    return f"{header}\n\n{_import_lines(imports, code)}{code}"


def _code_of(module: ModuleType, imports: Imports) -> str:
    """Return what follows a module's imports, and add those to `imports`.

    The code of a layer's own file, which has no public name, is copied in front.
    """
    source, copied, end = inspect.getsource(module), "", 0
    for node in ast.parse(source).body:
        if isinstance(node, ast.Import):
            for alias in node.names:
                imports[ast.unparse(alias)].add(None)
        elif isinstance(node, ast.ImportFrom):
            origin = str(module.__package__ if node.level else node.module)
            if origin.startswith("zoo.") and origin not in _PUBLIC_MODULES:
                copied += _code_of(import_module(origin), imports)
            else:
                imports[origin] |= {alias.name for alias in node.names}
        else:
            continue
        end = node.end_lineno or node.lineno
    return copied + "".join(source.splitlines(keepends=True)[end:])


def _import_lines(imports: Imports, code: str) -> str:
    """Write the imports that the code uses, in isort's order."""
    used = {node.id for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Name)}
    sections = []
    for is_standard in (True, False):
        modules = [
            module
            for module in sorted(imports)
            if (module.partition(".")[0] in sys.stdlib_module_names) == is_standard
        ]
        lines = [f"import {module}\n" for module in modules if None in imports[module]]
        for module in modules:
            if names := used.intersection(imports[module]):
                lines.append(_from_import(module, names))
        sections.append("".join(lines))
    return "\n".join(sections)


def _from_import(module: str, names: set[str]) -> str:
    # Constants come first, then classes, then functions.
    ordered = sorted(names, key=lambda name: (not name.isupper(), name[0].islower(), name.lower()))
    if len(line := f"from {module} import {', '.join(ordered)}") <= _LINE_LENGTH:
        return f"{line}\n"
    return f"from {module} import (\n" + "".join(f"    {name},\n" for name in ordered) + ")\n"
