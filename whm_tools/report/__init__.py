"""The report: a folder of runs, read back and set out as one page and its Markdown twin."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
