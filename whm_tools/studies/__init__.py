"""What the notebooks share: tables, figures, claims, and the finance and PFRP studies."""
