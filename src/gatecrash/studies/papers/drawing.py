"""What the papers' figures have in common."""

import io

from matplotlib.axes import Axes
from matplotlib.figure import Figure


def new_figure(count: int, title: str, width: float, rows: int = 1, sharey: bool = True) -> tuple[Figure, list[Axes]]:
    """A figure with `count` panels in each row."""
    figure = Figure((width, 0.6 + 3.2 * rows), layout="constrained")
    figure.suptitle(title)
    panels = list(figure.subplots(rows, count, sharey=sharey, squeeze=False).flat)
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, panels


def png(figure: Figure) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=90)
    return file.getvalue()
