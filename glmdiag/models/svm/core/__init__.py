"""The support vector machine on arrays. `numerics.active_set` solves it."""
