"""The arithmetic of RLlib's masked PPO in a loop with nothing around it: the limit for speed."""

import numpy as np
import torch
from torch import Tensor, nn

from .free_task import ACTIONS, BATCH, EPOCHS, INPUTS, MINIBATCH, Task

_GAMMA, _CLIP, _VALUE_CLIP, _KL_COEFF = 0.99, 0.3, 10.0, 0.2


class BarePPO:
    def __init__(self, envs: int) -> None:
        self.envs = [Task({"has_mask": True}) for _ in range(envs)]
        self.observations = [env.reset()[0] for env in self.envs]
        self.actor, self.critic = _tower(ACTIONS), _tower(1)
        parameters = [*self.actor.parameters(), *self.critic.parameters()]
        self.optimizer = torch.optim.Adam(parameters, 5e-5, fused=True)

    def train(self) -> None:
        columns = self._sample()
        for _ in range(EPOCHS):
            for rows in torch.randperm(BATCH).split(MINIBATCH):
                self.optimizer.zero_grad()
                self._loss(*(column[rows] for column in columns)).backward()
                self.optimizer.step()

    def _logps(self, x: Tensor, mask: Tensor) -> Tensor:
        return self.actor(x).masked_fill(mask == 0, -1e9).log_softmax(-1)

    def _observed(self, key: str) -> Tensor:
        return torch.from_numpy(np.array([observation[key] for observation in self.observations]))

    @torch.no_grad()
    def _sample(self) -> list[Tensor]:
        steps, outcomes = [], []
        for _ in range(BATCH // len(self.envs)):
            x, mask = self._observed("observations"), self._observed("action_mask")
            logps = self._logps(x, mask)
            actions = torch.multinomial(logps.exp(), 1, replacement=True)
            steps.append((x, mask, logps, actions))
            for row, (env, [action]) in enumerate(zip(self.envs, actions.tolist(), strict=True)):
                observation, reward, is_over, *_ = env.step(action)
                self.observations[row] = env.reset()[0] if is_over else observation
                outcomes.append((reward, not is_over))

        x, *others = map(torch.cat, zip(*steps, strict=True))
        following = self.critic(self._observed("observations"))[:, 0].numpy()
        returns = []
        for step in np.array(outcomes, np.float32).reshape(-1, len(self.envs), 2)[::-1]:
            following = step[:, 0] + _GAMMA * step[:, 1] * following
            returns.append(following)
        targets = torch.from_numpy(np.concatenate(returns[::-1]))
        advantages = targets - self.critic(x)[:, 0]
        return [x, *others, targets, (advantages - advantages.mean()) / advantages.std()]

    def _loss(self, *columns: Tensor) -> Tensor:
        x, mask, old_logps, actions, targets, advantages = columns
        logps = self._logps(x, mask)
        ratios = (logps - old_logps).gather(1, actions)[:, 0].exp()
        gain = torch.min(advantages * ratios, advantages * ratios.clamp(1 - _CLIP, 1 + _CLIP))
        errors = (self.critic(x)[:, 0] - targets).square().clamp(max=_VALUE_CLIP)
        kl = (old_logps.exp() * (old_logps - logps)).sum(-1)
        return (errors - gain + _KL_COEFF * kl).mean()


def _tower(outputs: int) -> nn.Module:
    hidden = nn.Linear(INPUTS, 256), nn.Tanh(), nn.Linear(256, 256), nn.Tanh()
    return nn.Sequential(*hidden, nn.Linear(256, outputs))
