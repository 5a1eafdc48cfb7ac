"""Finding plugins, setting their options, and noticing when their source changes."""
