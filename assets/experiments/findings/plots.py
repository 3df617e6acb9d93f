"""Line plots in a grid of panels, as PNG."""

import base64
import io
import math
from typing import Any

import polars as pl

_PANEL_INCHES, _MOST_COLUMNS, _DPI = (3.3, 2.6), 4, 105
_WIDEST_PIXELS = 1060  # the Dagster UI cuts a wider image off
_MOST_MARKED_POINTS = 12
_MARKERS = "osD^v<>PX*"


def panels(points: pl.DataFrame, x_label: str, y_label: str, *, same_scale: bool = True) -> str:
    """A `data:` URL. `points` has panel, line, x and y, in order; an x of text is a label.

    With a column `ringed`, those points get a ring.
    """
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    groups = points.partition_by("panel", as_dict=True)
    columns = min(len(groups), _MOST_COLUMNS if len(groups) in (4, 7, 8) else 3)
    rows, lines = math.ceil(len(groups) / columns), points["line"].unique(maintain_order=True)
    stretch = 1.7 if len(groups) == 1 else 1
    size = _PANEL_INCHES[0] * columns * stretch + 1, _PANEL_INCHES[1] * rows * stretch**0.5
    with rc_context({"text.parse_math": False, "font.size": 9}):
        figure = Figure(size, min(_DPI, _WIDEST_PIXELS / size[0]), layout="constrained")
        grid = figure.subplots(rows, columns, squeeze=False, sharey=same_scale).flat
        handles: dict[str, Any] = {}
        for axes, ((title,), panel) in zip(grid, groups.items(), strict=False):
            handles |= _draw(axes, panel, lines.to_list())
            axes.set_title(str(title))
        for axes in figure.axes[len(groups) :]:
            axes.remove()
        figure.supxlabel(x_label, fontsize="medium")
        figure.supylabel(y_label, fontsize="medium")
        figure.legend(handles.values(), handles, loc="outside right upper", frameon=False)
        figure.savefig(png := io.BytesIO(), format="png", metadata={"Software": None})
    return f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"


def _draw(axes: Any, panel: pl.DataFrame, lines: list[str]) -> dict[str, Any]:
    handles = {}
    if panel["x"].dtype == pl.String:
        axes.xaxis.update_units(panel["x"].to_list())
        axes.tick_params("x", labelrotation=45 if panel["x"].n_unique() > 5 else 0)
    for (name,), line in panel.partition_by("line", as_dict=True).items():
        number = lines.index(str(name))
        marker = _MARKERS[number % len(_MARKERS)] if len(line) <= _MOST_MARKED_POINTS else None
        style = {"color": f"C{number}", "linestyle": ["-", "--", ":"][number // 10 % 3]}
        [handles[str(name)]] = axes.plot(
            line["x"].to_list(), line["y"].to_list(), marker=marker, markersize=4, **style
        )
    if "ringed" in panel.columns:
        ringed = panel.filter("ringed")
        axes.plot(ringed["x"].to_list(), ringed["y"].to_list(), "o", ms=10, mfc="none", mec="0.2")
    axes.grid(color="0.92")
    axes.spines[["top", "right"]].set_visible(False)
    return handles
