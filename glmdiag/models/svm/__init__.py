"""The support vector machine. `core` works on arrays, and the other modules put the labels back."""
