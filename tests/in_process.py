"""Running a notebook's cells in this process, where a test can watch them."""

import contextlib

import matplotlib
import pandas as pd

from whm_tools.batch.shipped import NOTEBOOKS, code_cells

SMALL = {"max_epochs": 1, "pool_size": 20, "seeds": [0], "horizons": [12], "jobs": 1}


@contextlib.contextmanager
def opened(notebook, parameters, folder):
    """Yields the cells after the first, which has been run, and a function that runs one."""
    first, *rest = code_cells(NOTEBOOKS / f"{notebook}.ipynb")
    names = {"display": lambda *shown: None, "In": [first]}
    exec(first, names)
    small = {name: value for name, value in SMALL.items() if name in names}
    names |= small | parameters | {"output_dir": str(folder)}

    def run(cell):
        exec(compile(cell, f"code cell {rest.index(cell) + 2} of {notebook}", "exec"), names)

    with matplotlib.rc_context():
        yield rest, run


def metrics_in(folder):
    return pd.read_csv(folder / "metrics.csv").query("not metric.str.endswith('_ms')")


def metrics_of(notebook, parameters, folder):
    with opened(notebook, parameters, folder) as (cells, run):
        for cell in cells:
            run(cell)
    return metrics_in(folder)
