"""Fitted models on plain arrays. Each is a function of its case weights; see `protocol`."""
