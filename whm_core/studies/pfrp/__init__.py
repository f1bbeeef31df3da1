"""PFRP (Du, Han and Guo 2026): its encoder, bank and fusion, round any torch module."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
