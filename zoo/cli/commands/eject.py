"""`zoo eject`."""

import keyword
import sys
from argparse import Namespace

from ...registry import is_built_in, lookup, require_torch
from ...weights.folders import replacing_file
from ..ejecting import ejected_source
from ..errors import UsageError, mistakes_as_usage_errors


def run(arguments: Namespace) -> int:
    file, name = arguments.file, arguments.file.stem
    if file.suffix != ".py" or not name.isidentifier() or keyword.iskeyword(name):
        raise UsageError(f"Python cannot import {file.name!r}. Give a name such as my_model.py.")
    if is_built_in(name) or name in {*sys.stdlib_module_names, "zoo", "torch", "ray", "gymnasium"}:
        raise UsageError(f"The name {name!r} is taken. Give one such as my_model.py.")
    with mistakes_as_usage_errors():
        require_torch(arguments.model, "write it in Keras yourself")
        source = ejected_source(lookup(arguments.model), arguments.model, name)
        if file.exists() and not arguments.force:
            raise UsageError(f"{file} exists. Give another name, or --force.")
        with replacing_file(file) as partial:
            partial.write_text(source, encoding="utf-8")
    print(f"Wrote {file}, which registers {name!r}. After a change, run: zoo check {file} --env ID")
    return 0
