"""Time the exact cross-stock search beside faiss's IndexFlatIP, on one core and on all.

It needs the "benchmarks" extra. Run it on an idle machine.
"""

import argparse
from contextlib import nullcontext
from functools import partial

import faiss
import joblib
import numpy as np
from measuring import seconds

from whm_core.data.prices.load import load_market
from whm_core.retrieval.pattern import pattern_keys
from whm_core.retrieval.search import Index
from whm_core.studies.experiment import thinned
from whm_core.threads import one_thread
from whm_core.workers import run_units
from whm_tools.studies.finance.task import cross_stock_task, prepare


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", default="SP500")
    parser.add_argument("--queries", type=int, default=4096)
    parser.add_argument("--cores", type=int, nargs="+", default=[1, joblib.cpu_count()])
    options = parser.parse_args()
    task = thinned(cross_stock_task(prepare(load_market(options.dataset)), 5), options.queries)
    queries, memory = task.ask(), task.history.memory
    asked, keys = (pattern_keys(windows.past, "from_start") for windows in (queries, memory))
    ours, peer = Index(memory, keys, by="dot", scope="cross"), faiss.IndexFlatIP(keys.shape[1])
    peer.add(keys)
    gap = np.abs(ours.search(queries, asked, 100).score - peer.search(asked, 100)[0]).max()
    print(f"{len(queries)} queries, {len(memory)} windows; scores differ by at most {gap:.1e}")

    for cores in options.cores:
        shares = np.array_split(np.arange(len(queries)), cores)
        units = [partial(ours.search, queries[rows], asked[rows], 100) for rows in shares]
        our_time = seconds(partial(run_units, units, jobs=cores, label=None), 5)
        faiss.omp_set_num_threads(cores)
        with one_thread() if cores == 1 else nullcontext():
            peer_time = seconds(partial(peer.search, asked, 100), 5)
        ratio = our_time / peer_time
        print(f"{cores} cores: ours {our_time:.2f} s, faiss {peer_time:.2f} s, ratio {ratio:.2f}")


if __name__ == "__main__":
    main()
