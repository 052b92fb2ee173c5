"""The contract between a model and RLlib, and `check`, which holds a model to it."""

import traceback
from pathlib import Path
from typing import Any

from ..quiet import errors_only
from ..randomness import random_state_kept
from ..spaces.parts import Space, observation_parts
from .building import Builder, builder_for
from .report import CheckReport, Failure
from .rules import RULES
from .rules.rule import NotCheckedError, Rule
from .subjects import Subject

_LIBRARIES = {"torch", "ray", "tensorflow", "tf_keras", "keras", "numpy", "tree"}


@random_state_kept()
def check(
    model_class: Any, observation_space: Space, action_space: Space, **options: Any
) -> CheckReport:
    """Build and feed a model as RLlib does, with no Ray, and report every rule that it breaks.

    `model_class` is a torch or TensorFlow ModelV2, an RLModule, a `zoo.Network`, or a registered
    name. The spaces are the environment's. The options go into the model's config.
    """
    observation_parts(observation_space)
    builder = builder_for(model_class, observation_space, action_space, options)
    with errors_only("ray"):  # It logs deprecations whenever a model is built.
        return _run_rules(builder)


def _run_rules(builder: Builder) -> CheckReport:
    report = CheckReport(builder.name)
    try:
        subject = builder.build_subject()
    except Exception as error:
        expected = f"that RLlib can build it: {builder.call}"
        fix = "Mend what the error names. " + builder.constructor_advice
        report.failures.append(Failure("constructor_runs", expected, _describe(error), fix))
        report.notes.append("Nothing else could be checked.")
        return report

    errors_seen: set[tuple[type, str]] = set()
    for rule in RULES:
        _apply(rule, subject, report, errors_seen)
    report.notes.extend(dict.fromkeys(subject.notes))
    return report


def _apply(
    rule: Rule, subject: Subject, report: CheckReport, errors_seen: set[tuple[type, str]]
) -> None:
    try:
        mismatch = rule.test(subject)
    except NotCheckedError as reason:
        report.unchecked[rule.name] = str(reason)
    except Exception as error:
        # One crash stops many rules, and is still one fault.
        place = type(error), _place(error)
        if place in errors_seen or (report.failures and not place[1]):
            report.unchecked[rule.name] = "a failure above is in its way"
        else:
            errors_seen.add(place)
            fix = rule.fix if rule.is_about_errors else "Mend what the error names."
            report.failures.append(Failure(rule.name, "no error", _describe(error), fix))
    else:
        if mismatch:
            report.failures.append(Failure(rule.name, *mismatch, rule.fix))


def _describe(error: Exception) -> str:
    place = _place(error)
    return f"{type(error).__name__}: {str(error).strip()}" + (f" ({place})" if place else "")


def _place(error: BaseException) -> str:
    """The last line of the user's own code on the way to the error, or else of RLlib's."""
    frames = [
        (frame.f_globals.get("__name__", ""), frame.f_code, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
    ]
    outside = [frame for frame in frames if not frame[0].startswith(__name__)]
    own = [frame for frame in outside if frame[0].partition(".")[0] not in _LIBRARIES]
    chosen = own or [frame for frame in outside if frame[0].startswith("ray.")]
    if not chosen:
        return ""
    _, code, line = chosen[-1]
    return f"{Path(code.co_filename).name}, line {line}, in {code.co_name}"
