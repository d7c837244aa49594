"""Data modules, loaders, splits, tables and downloads."""
