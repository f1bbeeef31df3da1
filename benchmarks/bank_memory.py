"""For `all.py`, which gives its peak memory: build PFRP's largest bank, Weather's."""

from whm_core.studies.pfrp import build_bank, make_target
from whm_tools.studies.pfrp import ReleaseSettings, load_benchmark

if __name__ == "__main__":
    target = make_target(load_benchmark("Weather"), cache=False)
    design = ReleaseSettings(dataset="Weather").design(target, 96)
    print(f"{len(build_bank(target, design, 96, 2021).windows):,} entries")
