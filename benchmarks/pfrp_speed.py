"""Time PFRP's 16 DLinear and SparseTSF runs beside a plain version. Run it on an idle machine.

Both have a ready bank and all the cores. Our time includes retrieval, scoring and the cache.
"""

import argparse
import time
from functools import partial

from plain_pfrp import run_plainly

from whm_core.cache import empty_cache
from whm_core.studies.pfrp import (
    PFRP_HORIZONS,
    build_bank,
    fit_encoder,
    make_target,
    training_futures,
)
from whm_core.training import Hardware
from whm_tools.studies.pfrp import Method, ReleaseSettings, forecaster_scores, load_benchmark

METHODS = [
    Method(backbone, variant)
    for variant in ("pfrp_as_released", None)
    for backbone in ("dlinear", "sparsetsf")
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", default="ETTh1")
    parser.add_argument("--seed", type=int, default=2021)
    options = parser.parse_args()
    target, seed = make_target(load_benchmark(options.dataset)), options.seed
    settings = partial(ReleaseSettings, dataset=target.name)
    design = settings().recipe(METHODS[0], target, 96).design
    assert design
    started = time.perf_counter()
    bank = build_bank(target, design, 96, seed)
    print(f"encoder and bank: {time.perf_counter() - started:.1f} s")
    windows, futures = training_futures(target, design, 96)
    encoder = fit_encoder(
        target.pasts[windows], futures, windows, design.encoding, seed
    ).network.cpu()

    started = time.perf_counter()
    errors = [
        run_plainly(target, h, settings().recipe(method, target, h), encoder, bank, seed)
        for method in METHODS
        for h in PFRP_HORIZONS
    ]
    plain = time.perf_counter() - started
    print(f"plain: {plain:.1f} s, mean MSE {sum(errors) / len(errors):.4f}")
    forecaster_scores(target, [24], METHODS, settings(max_epochs=1), seeds=[seed])  # start workers
    for precision in sorted({Hardware.detect().precision, "float32"}):
        started = time.perf_counter()
        scores = forecaster_scores(
            target, PFRP_HORIZONS, METHODS, settings(precision=precision), seeds=[seed]
        )
        ours = time.perf_counter() - started
        mse = scores.groupby(["horizon", "method", "variant"])["mse"].mean().mean()
        print(
            f"ours, {precision}: {ours:.1f} s, mean MSE {mse:.4f}: {plain / ours:.1f} times as fast"
        )


if __name__ == "__main__":
    with empty_cache():
        main()
