"""Built-in plugins. Each lists its types in a `plugin.toml`, and loads when one is asked for."""
