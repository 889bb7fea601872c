"""Passes and predictions on rows that stay in `Chunks` or in Dask collections."""
