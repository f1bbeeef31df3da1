"""A user's own data: episodes, forecasts, their backtest and the page that shows them."""
