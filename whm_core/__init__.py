"""Retrieving history for time-series forecasting. The notebooks are built on this core."""
