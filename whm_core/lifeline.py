from whm_core.workers import end_with

__all__ = ["end_with"]
