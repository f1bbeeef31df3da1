from whm_core.data.load import synthetic_series

__all__ = ["synthetic_series"]
