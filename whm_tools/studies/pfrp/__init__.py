"""PFRP's forecasting benchmark, and rivals on the same ground."""
