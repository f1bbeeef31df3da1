from whm_core.protocol.retriever import ask, retrieve

__all__ = ["ask", "retrieve"]
