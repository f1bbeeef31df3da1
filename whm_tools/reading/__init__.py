"""Users' own files, frames and arrays, brought to series that each keep their own calendar."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
