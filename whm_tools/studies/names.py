"""Labels for readers. In code, a method is named "method" or "method/variant"."""

import re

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
    "guide": "Guide alone",
    "chronos": "Chronos-Bolt",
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
}


def label(name: str) -> str:
    """The variants that only say which queries were scored are left to a table's caption."""
    method, _, variant = re.sub("/(wide|common|all_queries)($|_)", "/", name).partition("/")
    text = _LABELS.get(method, method)
    if variant.startswith("pfrp"):
        text, variant = f"{text} + PFRP", variant[5:].replace("released_", "released, ")
    return f"{text} ({variant.replace('_', ' ')})" if variant else text
