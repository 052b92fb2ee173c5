"""A run's learning curve."""

from pathlib import Path


class Curve:
    PICTURE = "learning_curve.png"
    TABLE = "learning_curve.csv"

    def __init__(self, title: str) -> None:
        self._title = title
        self._steps: list[int] = []
        self._returns: list[float] = []

    def add(self, steps: int, mean_return: float) -> None:
        self._steps.append(steps)
        self._returns.append(float(mean_return))

    def summary(self) -> str:
        if not self._steps:
            return "No episode has ended, so there is no return to show."
        points = [
            f"{self._returns[index]:.4g} at {self._steps[index]:,} steps"
            for index in sorted({0, len(self._steps) - 1})
        ]
        return f"Mean return:    {', then '.join(points)}"

    def save(self, folder: Path) -> None:
        # Imported here, since it is slow and no other command needs it.
        from matplotlib.figure import Figure

        rows = [f"{x},{y}\n" for x, y in zip(self._steps, self._returns, strict=True)]
        (folder / self.TABLE).write_text("".join(["steps,mean_return\n", *rows]))

        figure = Figure(figsize=(7, 4), layout="constrained")
        axes = figure.subplots()
        axes.plot(self._steps, self._returns, marker=".")
        axes.set_title(self._title, parse_math=False)
        axes.set(xlabel="environment steps", ylabel="mean episode return")
        axes.set_xlim(left=0)
        axes.grid(alpha=0.3)
        figure.savefig(folder / self.PICTURE, dpi=120)
