"""PFRP (Du, Han and Guo 2026): its encoder, bank and fusion."""
