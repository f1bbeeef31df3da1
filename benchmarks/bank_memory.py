"""For `all.py`, which gives its peak memory: build PFRP's largest bank, Weather's."""

from whm_core.cache import no_cache
from whm_core.studies.pfrp.bank import build_bank
from whm_tools.studies.pfrp.cookbook import Cookbook
from whm_tools.studies.pfrp.loading import load_target, make_target

if __name__ == "__main__":
    target = make_target(load_target("Weather"))
    design = Cookbook(dataset="Weather").recipe("dlinear/pfrp", target, 96).design
    assert design
    with no_cache():
        print(f"{len(build_bank(target, design, 2021).windows):,} entries")
