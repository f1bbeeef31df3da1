"""Stock prices: snapshots from Yahoo Finance, a user's own file, or a synthetic market."""
