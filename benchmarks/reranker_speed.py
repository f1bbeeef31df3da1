"""Time the reranker's training beside a plain PyTorch loop. Run it on an idle machine.

Both train the same models by the same epoch rule. Their random streams differ, and so may the
epochs that they select, so the ratio is of time per optimiser step, with all else included.
The default is as many models as a data set's study trains. With few, a core idles at the end.
"""

import argparse
import time
from functools import partial

from measuring import steps_taken
from plain_loop import train_plainly

from whm_core.cache import empty_cache
from whm_core.data.load import load_series
from whm_core.protocol.settings import settings_for
from whm_core.protocol.task import make_task
from whm_core.retrieval.learned import Learned
from whm_core.training import Hardware, Schedule
from whm_core.workers import run_units


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", default="Exchange")
    parser.add_argument("--horizon", type=int, default=48)
    parser.add_argument("--models", type=int, default=30)
    parser.add_argument("--max-epochs", type=int, default=30)
    options = parser.parse_args()
    series, schedule = load_series(options.dataset), Schedule(max_epochs=options.max_epochs)
    history = make_task(series, settings_for(series.name, options.horizon)).history
    seeds = range(options.models)

    def report(name: str, started: float, selected: list[int]) -> float:
        seconds = time.perf_counter() - started
        steps = sum(steps_taken(history, schedule, epochs) for epochs in selected)
        print(f"{name}: {seconds:.1f} s, {steps} steps, {1000 * seconds / steps:.2f} ms a step")
        return seconds / steps

    train_plainly(history, Schedule(max_epochs=1), 0)  # neither side is timed on its start-up
    started = time.perf_counter()
    plain = report("plain loop", started, [train_plainly(history, schedule, s) for s in seeds])
    for precision in sorted({Hardware.detect().precision, "float32"}):
        warm_up = Learned(schedule=Schedule(max_epochs=1), precision=precision)
        run_units([partial(warm_up.train, history, seed) for seed in seeds[:4]])
        learned = Learned(schedule=schedule, precision=precision)
        started = time.perf_counter()
        trained = run_units([partial(learned.train, history, seed) for seed in seeds])
        ours = report(f"ours, {precision}", started, [len(model["errors"]) for model in trained])
        print(f"  {plain / ours:.1f} times as fast")


if __name__ == "__main__":
    with empty_cache():
        main()
