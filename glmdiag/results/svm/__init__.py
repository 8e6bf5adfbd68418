"""Fitted SVMs as users hold them."""
