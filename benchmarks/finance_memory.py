"""For `all.py`, which gives its peak memory: one epoch with the finance study's largest pool."""

import argparse
from dataclasses import replace

from whm_core.cache import empty_cache
from whm_core.data.prices.load import load_market
from whm_core.studies.experiment import evaluate
from whm_tools.studies.finance.retrievers import finance_learned, finance_scores
from whm_tools.studies.finance.task import cross_stock_task, prepare


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", default="SP500")
    parser.add_argument("--pool-size", type=int, default=1000)
    options = parser.parse_args()
    stocks = prepare(load_market(options.dataset))
    task = cross_stock_task(stocks, 5, context="full", pool_size=options.pool_size)
    learned = finance_learned(max_epochs=1)
    # Every query's pool and targets are held whatever the sample, so a small one only saves time.
    learned = replace(learned, schedule=replace(learned.schedule, sample=1024))
    with empty_cache():
        evaluate([task], {"learned": learned}, jobs=1, scorer=finance_scores)
    print(f"M = {options.pool_size}")


if __name__ == "__main__":
    main()
