"""Time PFRP's 16 DLinear and SparseTSF runs beside a plain version. Run it on an idle machine.

Both have a ready bank and all the cores. Our time includes retrieval, scoring and the cache.
"""

import argparse
import time
from functools import partial

from plain_pfrp import run_plainly

from whm_core.cache import empty_cache
from whm_core.studies.pfrp.bank import build_bank
from whm_core.studies.pfrp.encoder import fit_encoder
from whm_core.studies.pfrp.target import BANK_HORIZON, PFRP_HORIZONS, z_scores
from whm_core.training import Hardware
from whm_tools.studies.pfrp.cookbook import Cookbook
from whm_tools.studies.pfrp.loading import load_target, make_target
from whm_tools.studies.pfrp.scoring import forecaster_scores

NAMES = ["dlinear/pfrp_as_released", "sparsetsf/pfrp_as_released", "dlinear", "sparsetsf"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", default="ETTh1")
    parser.add_argument("--seed", type=int, default=2021)
    options = parser.parse_args()
    target, seed = make_target(load_target(options.dataset)), options.seed
    cookbook = partial(Cookbook, dataset=target.name)
    design = cookbook().recipe(NAMES[0], target, 96).design
    assert design
    started = time.perf_counter()
    bank = build_bank(target, design, seed)
    print(f"encoder and bank: {time.perf_counter() - started:.1f} s")
    windows = target.windows("train", BANK_HORIZON)
    objective = target.pasts[windows], z_scores(target.futures(BANK_HORIZON)[windows]), windows
    encoder = fit_encoder(*objective, design.encoding, seed).network.cpu()

    started = time.perf_counter()
    errors = [
        run_plainly(target, h, cookbook().recipe(name, target, h), encoder, bank, seed)
        for name in NAMES
        for h in PFRP_HORIZONS
    ]
    plain = time.perf_counter() - started
    print(f"plain: {plain:.1f} s, mean MSE {sum(errors) / len(errors):.4f}")
    forecaster_scores(target, [24], NAMES, cookbook(max_epochs=1), seeds=[seed])  # start workers
    for precision in sorted({Hardware.detect().precision, "float32"}):
        started = time.perf_counter()
        scores = forecaster_scores(
            target, PFRP_HORIZONS, NAMES, cookbook(precision=precision), seeds=[seed]
        )
        ours = time.perf_counter() - started
        mse = scores.groupby(["horizon", "method", "variant"])["mse"].mean().mean()
        print(
            f"ours, {precision}: {ours:.1f} s, mean MSE {mse:.4f}: {plain / ours:.1f} times as fast"
        )


if __name__ == "__main__":
    with empty_cache():
        main()
