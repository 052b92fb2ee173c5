"""The manual's tables and links agree with the code. `test_samples.py` runs its samples."""

import ast
import re
from dataclasses import MISSING, fields
from pathlib import Path

import pytest

import zoo
from zoo.checks.rules import RULES
from zoo.cli.parser import make_parser
from zoo.registry import lookup, torch_models
from zoo.rllib.common.algorithms import ALGORITHMS
from zoo.rllib.common.versions import OlderRayError
from zoo.training.recipes import RECIPES

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
BORROWED = {
    "masked": ["fc"],
    "gated": ["fc"],
    "lstm": ["impala", "fc"],
    "gru": ["impala", "fc", "lstm"],
    "attention": ["impala", "fc"],
    "auto": ["impala", "fc"],
}


def read(page):
    return (ROOT / f"docs/{page}.md").read_text()


def documented_defaults(page):
    rows = re.findall(r"^\| `([a-z_]+)` \| (?:`(.*?)`|required) \|", read(page), re.M)
    return {name: ast.literal_eval(default) if default else MISSING for name, default in rows}


@pytest.mark.parametrize("name", torch_models())
def test_a_models_options_and_their_defaults(name):
    page, documented = name.removeprefix("zoo_"), {}
    for borrowed in BORROWED.get(page, []):
        documented |= documented_defaults(f"models/{borrowed}")
    if issubclass(lookup(name).Options, zoo.PointingOptions):
        documented |= documented_defaults("actions")
    if issubclass(lookup(name).Options, zoo.MemoryOptions):
        documented |= documented_defaults("memory")
    documented |= documented_defaults("options") | documented_defaults(f"models/{page}")
    defaults = {field.name: field.default for field in fields(lookup(name).Options)}
    assert documented == {k: list(x) if isinstance(x, tuple) else x for k, x in defaults.items()}


@pytest.mark.parametrize("name", torch_models())
def test_a_models_algorithms(name):
    def is_accepted(algorithm):
        try:
            gate = {"above": 0} if name == "zoo_gated" else None
            return bool(
                zoo.configure(
                    ALGORITHMS[algorithm]().offline_data(input_read_episodes=True), name, gate=gate
                )
            )
        except ValueError as refusal:
            return isinstance(refusal, OlderRayError)

    cell = f"| {', '.join(filter(is_accepted, ALGORITHMS))} |"
    assert f"| algorithms {cell}" in read(f"models/{name.removeprefix('zoo_')}")


@pytest.mark.parametrize("name", torch_models())
def test_a_models_page_helps_to_choose(name):
    page = read(f"models/{name.removeprefix('zoo_')}")
    for words in ("**Choose it**", "**Not**", "## What it learned"):
        assert words in page


def test_the_rule_table_has_every_rule_and_no_other():
    cells = " ".join(re.findall(r"^\| (`.*?) \|", read("checking").partition("## Rules")[2], re.M))
    assert set(re.findall(r"\w+", cells)) == {"constructor_runs", *(rule.name for rule in RULES)}


def test_the_recipe_table():
    rows = re.findall(r"^\| `(\S+)` \| `(zoo_\w+)` \| `(\S+)` \|", read("command-line"), re.M)
    assert rows == [(name, recipe.model, recipe.env) for name, recipe in RECIPES.items()]


def test_every_flag_of_zoo_train_is_documented():
    for flag in vars(make_parser().parse_args(["train"])).keys() - {"run"}:
        assert f"`--{flag.replace('_', '-')}" in read("command-line")


@pytest.mark.parametrize("page", [*PAGES, *ROOT.glob("notebooks/*.ipynb")], ids=lambda p: p.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]


def test_the_readme_leads_to_every_page_and_notebook():
    for file in [*PAGES[1:], *ROOT.glob("notebooks/*.ipynb")]:
        assert f"({file.relative_to(ROOT)})" in (ROOT / "README.md").read_text()


def test_the_architecture_page_has_every_part_of_the_package():
    for part in (ROOT / "zoo").glob("[a-z]*"):
        if part.name != "py.typed":
            assert re.search(rf"^\| [^|]*\b{part.name}/?`", read("architecture"), re.M), part.name
