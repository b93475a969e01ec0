"""The built-in stopping criteria. Each is a plugin, with its options."""
