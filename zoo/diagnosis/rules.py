"""The faults that `zoo.diagnose` is sure of. Each limit lies well past what healthy runs show."""

import math
from collections.abc import Iterator
from statistics import fmean, stdev

from scipy.special import stdtrit

from ..checks.report import Failure
from .critic import FEWEST_EPISODES, fit_of
from .recording import Recording

MOST_DEAD = MOST_SATURATED = 0.8
LARGEST_INPUT, SMALLEST_INPUT = 100.0, 1e-3
LEAST_EXPLAINED, WORTH_EXPLAINING = 0.1, 0.3
LEAST_ENTROPY, LEAST_STD = 0.05, 0.02
FEWEST_STEPS, FEWEST_OBSERVATIONS = 50, 30
_CONFIDENCE = 0.99

_NORMALIZE = (
    "Give a zoo model the option normalize_observations=True, or scale the entry to about 1 in the "
    "environment."
)


def failures_in(recording: Recording) -> list[Failure]:
    """Apply every rule. The inputs come first, since they are often the cause of the rest."""
    rules = _input_scale, _dead_units, _saturation, _blind_critic, _no_exploration
    return [failure for rule in rules for failure in rule(recording)]


def _input_scale(recording: Recording) -> Iterator[Failure]:
    expected = f"inputs of a size between {SMALLEST_INPUT:g} and {LARGEST_INPUT:g}"
    for label, moments in recording.inputs.items():
        if moments.rows < FEWEST_STEPS:
            continue
        size, index = map(float, moments.sizes.max(0))
        if size > LARGEST_INPUT:
            seen = f"in {label}, number {index:.0f} has a typical size of {size:.3g}"
            yield Failure("input-scale", expected, seen, _NORMALIZE)
        elif 0 < (largest := float(moments.peaks.max())) < SMALLEST_INPUT:
            seen = f"no number in {label} is ever larger than {largest:.3g}"
            yield Failure("input-scale", expected, seen, _NORMALIZE)


def _dead_units(recording: Recording) -> Iterator[Failure]:
    layers = [x for x in recording.activations.layers() if (x.dead or 0) > MOST_DEAD]
    if layers and _has_seen_enough(recording):
        yield Failure(
            "dead-units",
            f"at most {MOST_DEAD:.0%} of a layer's ReLU units that never fire",
            "; ".join(f"{x.dead:.0%} of the {x.units} units of {x.name}" for x in layers),
            "A dead unit never comes back, so train anew with a lower lr, or with ELU, which in a "
            "zoo model is fcnet_activation='elu'.",
        )


def _saturation(recording: Recording) -> Iterator[Failure]:
    layers = [x for x in recording.activations.layers() if (x.saturated or 0) > MOST_SATURATED]
    if layers and _has_seen_enough(recording):
        yield Failure(
            "saturation",
            f"at most {MOST_SATURATED:.0%} of a layer's outputs where its activation is flat",
            "; ".join(f"{x.saturated:.0%} of those of {x.name} ({x.activation})" for x in layers),
            "Hardly any gradient passes there. Train anew with a lower lr, and with inputs of a "
            "size near 1, as a zoo model's normalize_observations=True gives.",
        )


def _blind_critic(recording: Recording) -> Iterator[Failure]:
    fit, policy = fit_of(recording.trajectories), recording.actor.policy
    if fit is None or fit.explained >= LEAST_EXPLAINED or fit.by_neighbours < WORTH_EXPLAINING:
        return
    if fit.if_rescaled > 0.75 * fit.by_neighbours:
        return
    fix = "Set vf_clip_param=float('inf'). RLlib gives no gradient to a value that is further off."
    if policy:
        fix = "Train with zoo.configure and normalize_values=True, under PPO on the default stack."
    if policy and (policy.value_normalizer or policy.spec.is_off_policy):
        fix = "See that neither the critic nor value_head is frozen. Then train for longer."
    yield Failure(
        "blind-critic",
        "values that follow the returns",
        f"{'value_head' if policy else 'the critic'} explains {fit.explained:.0%} of their "
        f"variance, where the returns of similar observations explain {fit.by_neighbours:.0%}",
        fix,
    )


def _no_exploration(recording: Recording) -> Iterator[Failure]:
    policy = recording.actor.policy
    if not recording.actor.has_values or (policy and policy.spec.algorithm == "DQN"):
        return  # A clone need not explore, and DQN does so by its schedule.
    spreads = []
    if recording.entropies:
        share = fmean(recording.entropies)
        spreads.append((share < LEAST_ENTROPY, f"{share:.1%} of the most entropy that it could"))
    if recording.stds:
        std = fmean(recording.stds)
        spreads.append((std < LEAST_STD, f"a standard deviation of {std:.2g}"))
    if spreads and all(is_low for is_low, _ in spreads) and (returns := _at_chance(recording)):
        (own, random), spread = returns, " and ".join(text for _, text in spreads)
        yield Failure(
            "no-exploration",
            "a policy that still explores, or plays better than chance",
            f"{'policy_head' if policy else 'the policy'} has {spread}, "
            f"and a return of {own:.4g}, where random play has {random:.4g}",
            "Train anew with a lower lr, or a higher entropy_coeff. Under SAC, raise "
            "target_entropy.",
        )


def _at_chance(recording: Recording) -> tuple[float, float] | None:
    """Return the policy's mean return and random play's, if the first is surely not much higher."""
    if any(x.was_cut or None not in x.returns for x in recording.episodes):
        return None  # A cut hides how an episode ends, and in a game the policy plays itself.
    pairs = zip(recording.episodes, recording.random_episodes, strict=True)
    returns = [(x.returns[None], y.returns[None]) for x, y in pairs if not y.was_cut]
    if len(returns) < FEWEST_EPISODES:
        return None
    leads, (own, random) = [x - y for x, y in returns], zip(*returns, strict=True)
    margin = stdtrit(len(leads) - 1, _CONFIDENCE) * stdev(leads) / math.sqrt(len(leads))
    return (fmean(own), fmean(random)) if fmean(leads) + margin <= stdev(random) / 2 else None


def _has_seen_enough(recording: Recording) -> bool:
    """Return whether there were enough different observations for each unit to have its turn."""
    return len(recording.observations) >= FEWEST_OBSERVATIONS
