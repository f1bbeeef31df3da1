"""PFRP (Du, Han and Guo 2026), its forecasting benchmark, and rivals on the same ground."""
