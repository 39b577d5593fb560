"""The size and format that all plots share."""

from pathlib import Path

from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure


def new_figure(panels: int) -> tuple[Figure, list[Axes]]:
    figure = pyplot.figure(figsize=(9, 3.4), layout="constrained")
    return figure, list(figure.subplots(1, panels, squeeze=False)[0])


def save(figure: Figure, path: Path) -> None:
    """The same figures give the same file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with pyplot.rc_context({"svg.fonttype": "none", "svg.hashsalt": "lockstep"}):
        figure.savefig(path, metadata={"Date": None})
