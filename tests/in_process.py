"""Running a notebook's cells in this process, where a test can watch them."""

import matplotlib
import nbformat
import pandas as pd

from whm_tools.batch.shipped import NOTEBOOKS

SMALL = {"max_epochs": 1, "pool_size": 20, "seeds": [0], "horizons": [12], "jobs": 1}


def metrics_of(notebook, parameters, folder):
    names = {"display": lambda *shown: None}
    with matplotlib.rc_context():
        for cell in nbformat.read(NOTEBOOKS / f"{notebook}.ipynb", 4).cells:
            if cell.cell_type == "code":
                exec(cell.source, names)
            if "parameters" in cell.metadata.get("tags", ()):
                names |= SMALL | parameters | {"output_dir": str(folder)}
    return pd.read_csv(folder / "metrics.csv").query("not metric.str.endswith('_ms')")
