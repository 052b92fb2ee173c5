"""Env runners that give RLlib's episodes and metrics, with less work at each step."""

from typing import Any

from ray.rllib.core.columns import Columns
from ray.rllib.env import env_runner
from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.utils.metrics import WEIGHTS_SEQ_NO

from ..common.versions import GivesModelConfig
from ..default_stack.env_runner import EnvRunnerFixes
from . import gate
from .connectors import fuse, rows_of
from .metrics import SparingLogger


class ZooMultiAgentEnvRunner(EnvRunnerFixes, MultiAgentEnvRunner):
    """RLlib's env runner for several agents, with fewer calls to its metrics logger."""

    def __init__(self, *, config: Any, **kwargs: Any) -> None:
        super().__init__(config=config, **kwargs)
        if gate.is_on("metrics"):
            self.metrics: Any = SparingLogger(self.metrics)


class ZooEnvRunner(EnvRunnerFixes, GivesModelConfig, SingleAgentEnvRunner):
    """RLlib's env runner for one agent, with fused connectors and a shorter sampling loop."""

    def __init__(self, *, config: Any, **kwargs: Any) -> None:
        if config.is_multi_agent or config.output:
            raise ValueError(
                "This config comes from a dict or a built algorithm, and has since become "
                "multi-agent or got an `output`. Call zoo.configure on it again, or set "
                "config.env_runners(env_runner_cls=None)."
            )
        super().__init__(config=config, **kwargs)
        if gate.is_on("metrics"):
            self.metrics: Any = SparingLogger(self.metrics)
        is_fused = gate.is_on("fused connectors") and fuse(self)
        self._has_own_loop = is_fused and gate.is_on("sampling loop")

    def _sample(self, *args: Any, **kwargs: Any) -> list[SingleAgentEpisode]:
        if self._has_own_loop:
            return self._sample_in_own_loop(**kwargs)
        return super()._sample(*args, **kwargs)

    def _sample_in_own_loop(
        self, *, explore: bool, num_timesteps: int | None = None, **others: Any
    ) -> list[SingleAgentEpisode]:
        """Take all steps but the last. RLlib takes that one, and cuts the open episodes."""
        if not num_timesteps or any(others.values()):
            return super()._sample(explore=explore, num_timesteps=num_timesteps, **others)
        if self._needs_initial_reset:
            self._reset_envs_and_episodes(explore)
        steps, finished = 0, []
        while num_timesteps - steps > self.num_envs:
            outputs = self._act(explore, steps)
            results = self._try_env_step(outputs.pop(Columns.ACTIONS_FOR_ENV))
            if results == env_runner.ENV_STEP_FAILURE:
                self._reset_envs_and_episodes(explore)
                steps = 0
                continue
            was_running = [episode.is_reset for episode in self._ongoing_episodes]
            steps += sum(was_running)
            self._record(outputs, *results)
            self._cached_to_module = self._connect(self._env_to_module, {}, explore)
            finished += self._call_back(was_running)
        if steps:
            self._log_env_steps(self._metrics_num_env_steps_sampled, steps)
            self._increase_sampled_metrics(steps, len(finished))
        self._done_episodes_for_metrics += finished
        return finished + super()._sample(explore=explore, num_timesteps=num_timesteps - steps)

    def _act(self, explore: bool, steps: int) -> dict[str, Any]:
        if explore:
            runners = self.config.num_env_runners or 1
            lifetime = (self.num_env_steps_sampled_lifetime // runners + steps) * runners
            outputs = self.module.forward_exploration(self._cached_to_module, t=lifetime)
        else:
            outputs = self.module.forward_inference(self._cached_to_module)
        return self._connect(self._module_to_env, outputs, explore)

    def _connect(self, pipeline: Any, batch: dict[str, Any], explore: bool) -> dict[str, Any]:
        return pipeline(
            rl_module=self.module,
            batch=batch,
            episodes=self._ongoing_episodes,
            explore=explore,
            shared_data=self._shared_data,
        )

    def _record(self, outputs: dict[str, Any], observations: Any, *results: Any) -> None:
        """Add a step to each episode. An environment that has just reset ignored its action."""
        for row, (episode, observation, action, reward, terminated, truncated, info) in enumerate(
            zip(
                self._ongoing_episodes,
                rows_of(observations, self.num_envs),
                rows_of(outputs.pop(Columns.ACTIONS), self.num_envs),
                *results,
                strict=True,
            )
        ):
            if not episode.is_reset:
                episode.add_env_reset(observation, info)
                continue
            extras = {column: values[row] for column, values in outputs.items()}
            episode.add_env_step(
                observation,
                action,
                reward,
                info,
                terminated=terminated,
                truncated=truncated,
                extra_model_outputs=extras | {WEIGHTS_SEQ_NO: self._weights_seq_no},
            )

    def _call_back(self, was_running: list[bool]) -> list[SingleAgentEpisode]:
        """Make the callbacks of a step, and return the episodes that it has ended."""
        episodes, finished = self._ongoing_episodes, []
        for row, episode in enumerate(episodes):
            event = "on_episode_step" if was_running[row] else "on_episode_start"
            self._make_on_episode_callback(event, row, episodes)
            if episode.is_done:
                self._make_on_episode_callback("on_episode_end", row, episodes)
                finished.append(episode.to_numpy() if self.episodes_to_numpy else episode)
                self._new_episode(row, episodes)
        return finished
