"""The paper's finance case study (section 5.6; appendices F, H.1 and K)."""
