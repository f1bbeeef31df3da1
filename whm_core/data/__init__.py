"""Benchmark files and built-in series, brought to one validated form."""
