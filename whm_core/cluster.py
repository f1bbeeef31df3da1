from whm_core.workers import connect, scheduler

__all__ = ["connect", "scheduler"]
