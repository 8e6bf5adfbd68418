"""Fitted GLMs as users hold them."""
