"""Turns a network's source file into a file of the user's own."""

import ast
import inspect
import re
from dataclasses import MISSING, fields
from importlib import import_module

from ..core.network import Network

_LINE_LENGTH = 100
_HEADER = '''"""{summary}

Made from {model}, and yours to change. Importing this file registers {name!r}:

    import {name}
    import zoo
    from ray.rllib.algorithms.ppo import PPOConfig

    config = zoo.configure(PPOConfig().environment(ENV), {name!r}{keywords})
    config.build_algo().train()

After a change, run `zoo check {name}.py --env ENV{flags}`.
"""'''


def ejected_source(network_class: type[Network], model: str, name: str) -> str:
    """`name`, an identifier, is the file's and its model's."""
    required = [field.name for field in fields(network_class.Options) if field.default is MISSING]
    header = _HEADER.format(
        summary=(inspect.getdoc(network_class) or "").partition("\n")[0],
        model=model,
        name=name,
        keywords="".join(f", {option}=..." for option in required),
        flags="".join(f" -o {option}=..." for option in required),
    )
    last_line = f'\n\nregister("{name}", {network_class.__name__}, replace=True)\n'
    # In a user's project, the zoo is one more library.
    source = _source_of(network_class).replace("\n\nfrom zoo import", "\nfrom zoo import")
    return _without_unused_imports(header + source + last_line)


def _source_of(network_class: type[Network]) -> str:
    """Its file, less the docstring and the other models."""
    module = import_module(network_class.__module__)
    source = inspect.getsource(module).split('"""', 2)[2]
    for _, other in inspect.getmembers(module, inspect.isclass):
        if issubclass(other, Network) and not issubclass(network_class, other):
            source = source.replace(f"\n\n{inspect.getsource(other)}", "")
    return re.sub(
        r"(from zoo import (?:\([^)]*,|.*\w))",
        lambda found: f"{found[1].rstrip(',')}, register",
        source,
    )


def _without_unused_imports(source: str) -> str:
    lines, parsed = source.splitlines(keepends=True), ast.parse(source)
    used = {node.id for node in ast.walk(parsed) if isinstance(node, ast.Name)}
    for node in reversed(parsed.body):
        if isinstance(node, ast.ImportFrom):
            node.names = [alias for alias in node.names if alias.name in used]
            lines[node.lineno - 1 : node.end_lineno] = [_as_text(node)] * bool(node.names)
    return "".join(lines)


def _as_text(node: ast.ImportFrom) -> str:
    if len(line := ast.unparse(node)) <= _LINE_LENGTH:
        return f"{line}\n"
    names = "".join(f"    {ast.unparse(alias)},\n" for alias in node.names)
    return f"from {node.module} import (\n{names})\n"
