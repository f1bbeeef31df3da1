"""The search, and the rules that choose neighbours."""
