"""Results, time series and exports. The writer takes a copy; the work runs beside it."""
