"""The paper's finance case study (section 5.6; appendices F, H.1 and K)."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
