from .bank import Bank, build_bank, look_up, training_futures
from .encoder import EncoderRetriever, contrastive_loss, fit_encoder
from .forecaster import Forecaster, compare_forecasts, fit_forecaster
from .fusion import PFRP
from .recipes import Design, Encoding
from .target import PFRP_HORIZONS, Target, make_target, z_scores

__all__ = [
    "PFRP",
    "PFRP_HORIZONS",
    "Bank",
    "Design",
    "EncoderRetriever",
    "Encoding",
    "Forecaster",
    "Target",
    "build_bank",
    "compare_forecasts",
    "contrastive_loss",
    "fit_encoder",
    "fit_forecaster",
    "look_up",
    "make_target",
    "training_futures",
    "z_scores",
]
