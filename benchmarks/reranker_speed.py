"""Time the reranker's training beside a plain PyTorch loop. Run it on an idle machine.

Both train the same models by the same epoch rule. Their random streams differ, and so may the
epochs that they select, so the ratio is of time per optimiser step, with all else included.

A shared processor's speed drifts, so the two take turns. In each round we train every model, since
with few a core idles at the end. The plain loop, which uses every core for each, trains its share.
"""

import argparse
import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial

from measuring import steps_taken
from plain_loop import train_plainly

from whm_core.cache import empty_cache
from whm_core.data.load import load_series
from whm_core.protocol.settings import settings_for
from whm_core.protocol.task import make_task
from whm_core.retrieval.reranker import Learned
from whm_core.training import Hardware, Schedule
from whm_core.workers import run_units


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", default="Exchange")
    parser.add_argument("--horizon", type=int, default=48)
    parser.add_argument("--models", type=int, default=18)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--max-epochs", type=int, default=30)
    options = parser.parse_args()
    series, schedule = load_series(options.dataset), Schedule(max_epochs=options.max_epochs)
    history = make_task(series, settings_for(series.name, options.horizon)).history
    seeds = range(options.models)

    def plainly(schedule: Schedule, seeds: Sequence[int]) -> list[int]:
        return [train_plainly(history, schedule, seed) for seed in seeds]

    def ours(precision: str, schedule: Schedule, seeds: Sequence[int]) -> list[int]:
        learned = Learned(schedule=schedule, precision=precision)
        units = [partial(learned.train, history, seed) for seed in seeds]
        return [len(model["errors"]) for model in run_units(units, label=None)]

    def step_ms(train: Callable[[Schedule, Sequence[int]], list[int]], seeds: range) -> float:
        with empty_cache():
            train(Schedule(max_epochs=1), range(4))  # neither side is timed on its start-up
            started = time.perf_counter()
            selected = train(schedule, seeds)
            taken = time.perf_counter() - started
        return 1000 * taken / sum(steps_taken(history, schedule, epochs) for epochs in selected)

    ratios: dict[str, list[float]] = {Hardware.detect().precision: [], "float32": []}
    for number in range(rounds := min(options.rounds, options.models)):
        print(f"plain loop: {(plain := step_ms(plainly, seeds[number::rounds])):.2f} ms a step")
        for precision, found in ratios.items():
            found.append(plain / (fast := step_ms(partial(ours, precision), seeds)))
            print(f"  ours, {precision}: {fast:.2f} ms a step, {found[-1]:.1f} times as fast")
    for precision, found in ratios.items():
        print(f"The median in {precision}: {statistics.median(found):.1f} times as fast")


if __name__ == "__main__":
    main()
