"""Time fitting Guided beside one seed of Learned, on one core each. Run it on an idle machine."""

import argparse
import time
from functools import partial

from whm_core.cache import no_cache
from whm_core.data.load import load_series
from whm_core.guidance.guided import Guided
from whm_core.protocol.retriever import History, Retriever
from whm_core.retrieval.reranker import Learned
from whm_core.studies.experiment import make_tasks
from whm_core.workers import run_units


def fit_seconds(retriever: Retriever, history: History) -> float:
    with no_cache():
        started = time.process_time()
        retriever.fit(history, 0)
        return time.process_time() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", default="Solar")
    parser.add_argument("--horizons", type=int, nargs="+", default=[24, 48, 96])
    options = parser.parse_args()
    for task in make_tasks(load_series(options.dataset), options.horizons):
        units = [partial(fit_seconds, rule, task.history) for rule in (Learned(), Guided())]
        learned, guided = run_units(units)
        print(f"H = {task.settings.horizon}: Learned {learned:.1f} s, Guided {guided:.1f} s")


if __name__ == "__main__":
    main()
