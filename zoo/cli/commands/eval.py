"""`zoo eval`."""

import json
import math
from argparse import Namespace
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from gymnasium.error import DependencyNotInstalled
from PIL import Image
from tqdm import tqdm

from ...acting.evaluation import Evaluation
from ...api.evaluate import as_in_training, is_random, played, players
from ...api.load import load
from ...core.side_effects import errors_only
from ...weights.folders import replacing_file
from ...wrappers.games import kind_of
from .. import environments
from ..errors import UsageError, mistakes_as_usage_errors
from ..sources import import_own_model, make_environment

_OUTCOMES = "wins", "draws", "losses"
_MOST_FRAMES = 1000
_FRAMES_A_SECOND = 30
_GIF_COMMENT = b"Recorded by zoo eval"


def run(arguments: Namespace) -> int:
    with mistakes_as_usage_errors():
        if arguments.gif and arguments.gif.exists() and not _is_recording(arguments.gif):
            raise UsageError(
                f"{arguments.gif} exists, and is no recording of `zoo eval`. Give another --gif."
            )
        source, trust = arguments.source, arguments.trust
        import_own_model(source, arguments.model, trust)
        env, name, settings = make_environment(arguments)
        with closing(env), errors_only("ray"):
            if arguments.module_id or not (kind_of(env) or is_random(source)):
                source = load(source, arguments.module_id, trust=trust)
            source, env = as_in_training(source, env, trust)
            policy = players(source, env, trust=trust)
            chance = players(source, env, at_random=True, trust=trust)
            if arguments.gif:  # First, so that a missing renderer shows at once.
                _record(name, settings, source, arguments)
            results = {
                "policy": _evaluate(env, policy, "policy", arguments),
                "random": _evaluate(env, chance, "random", arguments),
            }
    if arguments.json:
        described = _as_json(results["policy"]) | {"random": _as_json(results["random"])}
        print(json.dumps({"env": name, **described}, default=str))
    else:
        print(f"Mean return:  {results['policy']}\nRandom play:  {results['random']}")
        if not (arguments.explore or is_random(arguments.source)):
            print("The policy took its likeliest actions. To sample them, give --explore.")
    return 0


def _evaluate(
    env: Any, player_of: Callable[[Any], Any], label: str, arguments: Namespace
) -> Evaluation:
    seeds = range(arguments.seed, arguments.seed + arguments.episodes)
    with tqdm(seeds, label, unit="episode", leave=False) as bar:
        episodes = played(env, player_of, bar, arguments.explore, arguments.max_steps)
        # Random play may never come to the end that has a key.
        games, keys = [*episodes], [key for keys in arguments.info for key in keys.split(",")]
        return Evaluation._of(games, keys, requires_keys=label == "policy")


def _is_recording(file: Path) -> bool:
    if file.is_file():
        with suppress(OSError), Image.open(file, formats=["GIF"]) as gif:
            return gif.info.get("comment") == _GIF_COMMENT
    return False


def _record(name: str, settings: dict[str, Any], source: Any, arguments: Namespace) -> None:
    frames: list[Image.Image] = []

    def watch() -> None:
        if (pixels := env.render()) is None:
            raise UsageError(f"{name} draws nothing in the render_mode 'rgb_array'. Drop --gif.")
        frames.append(Image.fromarray(pixels).quantize())

    try:
        with closing(environments.make(name, settings | {"render_mode": "rgb_array"})) as env:
            steps = min(arguments.max_steps, _MOST_FRAMES)
            source, ready = as_in_training(source, env, arguments.trust)
            player_of = players(source, ready, trust=arguments.trust)
            next(played(ready, player_of, [arguments.seed], arguments.explore, steps, watch))
    except (DependencyNotInstalled, ModuleNotFoundError) as error:
        raise UsageError(
            f'--gif needs a renderer. The extra [examples] has pygame: pip install ".[examples]" '
            f"in rllib-zoo. ({error})"
        ) from error
    except (NotImplementedError, TypeError) as error:
        raise UsageError(
            f"For --gif, {name} has to take render_mode='rgb_array', and to have a render() that "
            f"gives an image. ({error!r})"
        ) from error
    rate = getattr(env, "metadata", {}).get("render_fps") or _FRAMES_A_SECOND
    # Browsers slow down any frame that is shorter than 20 ms.
    details = {"duration": max(1000 / rate, 20), "loop": 0, "comment": _GIF_COMMENT}
    with replacing_file(arguments.gif) as partial:
        frames[0].save(partial, "GIF", save_all=True, append_images=frames[1:], **details)


def _as_json(result: Evaluation) -> dict[str, Any]:
    by_agent = {str(agent): _as_json(scores) for agent, scores in result.by_agent.items()}
    return {
        "mean": result.mean,
        "interval": result.interval if all(map(math.isfinite, result.interval)) else None,
        "returns": result.returns,
        "lengths": result.lengths,
        "was_cut": result.was_cut,
        **({"info": result.info} if result.info else {}),
        **({} if result.wins is None else {x: getattr(result, x) for x in _OUTCOMES}),
        **({"by_agent": by_agent} if by_agent else {}),
    }
