"""Time the reranker's training on a GPU: with steps replayed, without, and on one core."""

import math
import time
from contextlib import AbstractContextManager, nullcontext
from unittest import mock

import torch
from measuring import steps_taken

from whm_core.cache import no_cache
from whm_core.data.load import load_series
from whm_core.protocol.settings import settings_for
from whm_core.protocol.task import make_task
from whm_core.retrieval.reranker import Learned
from whm_core.training import Schedule


def main() -> None:
    if not torch.cuda.is_available():
        print("Not run: there is no GPU.")
        return
    history = make_task(load_series("Exchange"), settings_for("Exchange", 48)).history
    ways: dict[str, tuple[AbstractContextManager, int]] = {
        "replayed": (nullcontext(), 30),
        "not replayed": (mock.patch("whm_core.training._STEPS_BEFORE_RECORDING", math.inf), 30),
        "one core": (mock.patch("torch.cuda.is_available", lambda: False), 4),
    }
    for name, (way, epochs) in ways.items():
        with way, no_cache():
            Learned(schedule=Schedule(max_epochs=1)).train(history, 0)
            started = time.perf_counter()
            learned = Learned(schedule=Schedule(max_epochs=epochs, patience=epochs))
            steps = steps_taken(history, learned.schedule, len(learned.train(history, 0)["errors"]))
            print(f"{name}: {1000 * (time.perf_counter() - started) / steps:.2f} ms a step")


if __name__ == "__main__":
    main()
