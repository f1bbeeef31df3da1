"""Labels for readers. In code, a method is named "method" or "method/variant"."""

_LABELS = {
    "pattern": "Pattern",
    "prior": "Candidate Prior",
    "learned": "Learned",
    "shuffled": "Shuffled Future",
    "oracle": "Oracle",
    "handcrafted": "Hand-crafted",
    "prior_residual": "Prior + residual",
    "saraf": "SARAF-Matched",
    "raw_cosine": "Raw cosine",
    "anchored_l2": "Anchored L2",
    "anchored_l2_in_pool": "Anchored L2 in pool",
    "spectral": "Spectral",
    "pattern_context": "Pattern+Context",
    "guided": "Guided",
    "guided_in_pool": "Guided in pool",
    "scenarios": "Scenarios",
    "relevance": "Learned relevance",
    "guide": "Guide alone",
    "chronos": "Chronos-Bolt",
    "chronos_2": "Chronos-2",
    "zero": "Zero",
    "low_volatility": "Low volatility",
    "quiet_futures": "Quiet futures",
    "trend": "Trend",
    "linear": "Linear",
    "mlp": "MLP",
    "mlp_local": "MLP+Local",
    "dlinear": "DLinear",
    "patchtst": "PatchTST",
    "itransformer": "iTransformer",
    "shrinkage": "Shrinkage",
    "gated": "Gated",
    "historical": "Historical simulation",
    "ewma": "EWMA",
    "sparsetsf": "SparseTSF",
    "timesnet": "TimesNet",
    "raft": "RAFT",
    "pfrp_encoder": "PFRP's encoder",
    "yours": "Your rule",
    "query_blind": "Null (typical futures)",
    "query_blind_spread": "Null (random windows)",
}
METRIC_LABELS = {
    "analog_mse": "AnalogFutureMSE",
    "forecast_mse": "ForecastMSE",
    "mse": "MSE",
    "mae": "MAE",
    "ndcg": "NDCG",
    "oracle_recall": "OracleRecall",
    "analog_mse_seed_std": "std",
    "analog_mse_seed_cv_percent": "CV %",
    "pool_coverage": "coverage",
    "stationarity": "stationarity",
    "terminal_mae": "TerminalMAE",
    "validation_mse": "validation MSE",
    "shrinkage_factor": "shrinkage factor",
    "pinball": "pinball",
    "crps": "CRPS",
    "coverage_80": "80% coverage",
    "range_coverage": "range coverage",
    "excess_low": "minus Learned, low",
    "excess_high": "minus Learned, high",
    "var_breaches": "5% VaR breached",
    "query_ms": "ms a query",
    "fit_seconds": "fit (s)",
    "parameters_mib": "parameters (MiB)",
    "step_ms": "ms a step",
    "build_seconds": "time to build (s)",
}
METRIC_DECIMALS = {
    "analog_mse_seed_cv_percent": 2,
    "coverage_80": 3,
    "range_coverage": 3,
    "var_breaches": 3,
    "query_ms": 3,
    "fit_seconds": 1,
    "parameters_mib": 2,
    "step_ms": 2,
    "build_seconds": 0,
    "shrinkage_factor": 3,
    "fusion_weight": 3,
    "leaking_share": 3,
}

# What PFRP's ablations change, by the ending of their variants.
PFRP_CHANGES = (
    *("unmasked", "short_exclusion", "raw_fusion"),
    *("no_confidence_gate", "no_output_gate", "no_gates", "no_backbone"),
    *("by_mse", "by_dtw", "by_pearson", "by_pattern", "by_learned"),
    *("patchtst_encoder", "timesnet_encoder", "lookback_positives", "forecasting_encoder"),
    *(f"bank_size_{size}" for size in (250, 500, 1000, 2000, 3000, 4000, 5000)),
    *(f"top_k_{count}" for count in (5, 10, 20, 50, 100, 200)),
)


def _words(name: str) -> str:
    return name.replace("_", " ")


# What follows the method's label. Which queries were scored is left to a table's caption.
_VARIANTS = {
    **dict.fromkeys(["", "wide", "common", "all_queries"], ""),
    "wide_random": " (random)",
    "common_anchored": " (anchored)",
    "pfrp": " + PFRP",
    "pfrp_as_released": " + PFRP (as released)",
    **{f"pfrp_{change}": f" + PFRP ({_words(change)})" for change in PFRP_CHANGES},
    **{
        f"pfrp_as_released_{change}": f" + PFRP (as released, {_words(change)})"
        for change in PFRP_CHANGES
    },
}


def label(name: str) -> str:
    """A method that we do not know, such as a user's, keeps its name as it was written."""
    method, _, variant = name.partition("/")
    if method not in _LABELS:
        return name
    return _LABELS[method] + _VARIANTS.get(variant, f" ({_words(variant)})")


def metric_label(metric: str) -> str:
    return METRIC_LABELS.get(metric, _words(metric))


def pair_label(pair: tuple[str, str]) -> str:
    """A (baseline, method) comparison."""
    return f"{label(pair[1])} over {label(pair[0])}"


def figure_label(name: str, metric: str) -> str:
    return f"{label(name)} {metric_label(metric)}"


def gain_label(pair: tuple[str, str]) -> str:
    return f"{pair_label(pair)} %"
