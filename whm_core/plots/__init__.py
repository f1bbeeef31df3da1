"""Figures. A `plot_` function draws on given axes, and a `_figure` function makes its own."""
