from whm_core.evaluation.comparisons import (
    CANDIDATE_PAIR,
    DRAW,
    QUERY_PAIR,
    diagnose_regimes,
    truth_check,
)

__all__ = ["CANDIDATE_PAIR", "DRAW", "QUERY_PAIR", "diagnose_regimes", "truth_check"]
