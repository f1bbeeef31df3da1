"""Beyond the paper: retrieval that is steered by a forecast."""
