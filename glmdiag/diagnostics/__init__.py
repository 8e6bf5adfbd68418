"""Questions about a model as a function of its case weights, each written once, on arrays."""
