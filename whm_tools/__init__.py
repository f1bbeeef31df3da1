"""What is built on the core: a user's files and forecasts, the studies, and the command line."""
