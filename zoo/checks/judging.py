"""Applies every rule to a model, and reports each fault once."""

import traceback
from itertools import takewhile
from pathlib import Path

from .building.builder import Builder
from .modes import seed_everything
from .options import blame_options, notes_on_options
from .parameters import parameters_of
from .report import IN_THE_WAY, CheckReport, Failure, NotCheckedError
from .rules import RULES, memory, outputs, running
from .rules.rule import Rule
from .subjects import Subject
from .survey import survey

_LIBRARIES = {"torch", "ray", "tensorflow", "tf_keras", "keras", "numpy", "tree"}
_PLAINEST = [
    running.forward_runs,
    running.one_row_runs,
    running.every_way_of_calling_runs,
    outputs.logits_have_the_right_shape,
    outputs.values_have_the_right_shape,
    outputs.actions_can_be_drawn,
    memory.state_has_the_declared_shapes,
]


def judge(builder: Builder) -> CheckReport:
    report = CheckReport(builder.name)
    try:
        subject = builder.build_subject()
    except Exception as error:
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        blame_options(builder, error, is_from_zoo=frame.f_globals["__name__"].startswith("zoo."))
        expected = f"that RLlib can build it: {builder.call}"
        fix = "Mend what the error names. " + builder.constructor_advice
        report.failures.append(Failure("constructor_runs", expected, _describe(error), fix))
        report.notes.append("Nothing else could be checked.")
        return report

    errors_seen: set[tuple[type, str]] = set()
    weights = parameters_of(subject)
    with weights.kept():  # Some may be the caller's own, or shared by the class.
        survey(subject)
        for rule in RULES:
            seed_everything(0)
            with weights.kept():
                _apply(rule, subject, report, errors_seen)
    report.notes.extend([*notes_on_options(builder), *dict.fromkeys(subject.notes)])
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
        if excuse := subject.excuse(error):
            report.unchecked[rule.name] = excuse
        elif place in errors_seen or _stops_a_plainer_rule(rule, subject, place):
            report.unchecked[rule.name] = IN_THE_WAY
        else:
            errors_seen.add(place)
            fix = rule.fix if rule.is_about_errors else "Mend what the error names."
            report.failures.append(Failure(rule.name, "no error", _describe(error), fix))
    else:
        if mismatch:
            report.failures.append(Failure(rule.name, *mismatch, rule.fix))


def _stops_a_plainer_rule(rule: Rule, subject: Subject, place: tuple[type, str]) -> bool:
    """Return whether a plainer rule fails alike. An error with no place is the checker's own."""
    for plainer in takewhile(lambda other: other is not rule, _PLAINEST):
        try:
            if plainer.test(subject) and not place[1]:
                return True
        except NotCheckedError:
            continue
        except Exception as error:
            if not place[1] or place == (type(error), _place(error)):
                return True
    return False


def _describe(error: Exception) -> str:
    place = _place(error)
    return f"{type(error).__name__}: {str(error).strip()}" + (f" ({place})" if place else "")


def _place(error: BaseException) -> str:
    """Find the last line of the user's own code on the way to the error, or else of RLlib's."""
    frames = [
        (frame.f_globals.get("__name__", ""), frame.f_code, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
    ]
    outside = [frame for frame in frames if not frame[0].startswith("zoo.checks.")]
    users = [frame for frame in outside if frame[0].partition(".")[0] not in _LIBRARIES]
    chosen = users or [frame for frame in outside if frame[0].startswith("ray.")]
    if not chosen:
        return ""
    _, code, line = chosen[-1]
    return f"{Path(code.co_filename).name}, line {line}, in {code.co_name}"
