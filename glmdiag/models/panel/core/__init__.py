"""The numerics of absorbed effects and instruments, on arrays."""
