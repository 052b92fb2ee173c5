"""Reads a pickle as data: `parsing` calls nothing, and `rebuilding` only a short list."""
