"""The recipes, beside random play and published figures."""
