"""A run's learning curve."""

import csv
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path
from statistics import mean
from typing import Self

from ..weights.folders import replacing_file

PICTURE = "learning_curve.png"
TABLE = "learning_curve.csv"
_FEWEST_EPISODES = 10


@dataclass
class Curve:
    """Mean returns, by the number of steps."""

    training: dict[int, float] = field(default_factory=dict)
    evaluation: dict[int, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        last = [*self.training.values()][-1:]
        self._latest = deque(last * _FEWEST_EPISODES, maxlen=_FEWEST_EPISODES)

    def add(self, steps: int, mean_return: float, episodes: int) -> None:
        """Add a point of training. If few episodes ended, earlier ones make up the number.

        Where episodes are long, one early failure would otherwise look like a collapse.
        """
        self._latest.extend([mean_return] * episodes)
        self.training[steps] = mean(self._latest or [mean_return])

    @classmethod
    def read(cls, file: Path) -> Self:
        try:
            text = file.read_text()
            if not (text.startswith("steps,mean_return") and text.endswith("\n")):
                raise ValueError("its start or its end is missing")
            rows = list(csv.DictReader(text.splitlines()))
            columns = "mean_return", "evaluation_return"
            return cls(*({int(x["steps"]): float(x[c]) for x in rows if x.get(c)} for c in columns))
        except (ValueError, csv.Error) as error:
            raise ValueError(
                f"{file} is damaged ({error}). Copy it again, or delete it to go on without it."
            ) from error

    def write(self, file: Path) -> None:
        columns = {"mean_return": self.training}
        columns |= {"evaluation_return": self.evaluation} if self.evaluation else {}
        with replacing_file(file) as partial, partial.open("w", newline="") as stream:
            writer = csv.writer(stream, lineterminator="\n")
            writer.writerow(["steps", *columns])
            for steps in sorted(self.training | self.evaluation):
                writer.writerow([steps, *(column.get(steps) for column in columns.values())])

    def summary(self) -> str:
        if not self.training:
            return "No episode has ended, so there is no return to show."
        ends = sorted({min(self.training), max(self.training)})
        points = (f"{self.training[steps]:.4g} at {steps:,} steps" for steps in ends)
        text = f"Mean return:    {', then '.join(points)}"
        if self.evaluation:
            steps = max(self.evaluation, key=self.evaluation.__getitem__)
            text += f"\nEvaluation:     {self.evaluation[steps]:.4g} at best, at {steps:,} steps"
        return text

    def draw(self, file: Path, title: str) -> None:
        # Imported here, since it is slow and no other command needs it.
        from matplotlib.figure import Figure

        figure = Figure(figsize=(7, 4), layout="constrained")
        axes = figure.subplots()
        axes.plot([*self.training], [*self.training.values()], marker=".", label="training")
        if points := self.evaluation:
            axes.plot([*points], [*points.values()], marker="o", label="evaluation")
            axes.legend()
        axes.set_title(title, parse_math=False)
        axes.set(xlabel="environment steps", ylabel="mean episode return")
        axes.set_xlim(left=0)
        axes.grid(alpha=0.3)
        with replacing_file(file) as partial:
            figure.savefig(partial, dpi=120)
