"""Generalised linear models. `core` works on arrays, and the other modules put the labels back."""
