"""Summaries, tables and the HTML page. This layer takes frames and arrays, and knows no model.

The plots live in `glmdiag.report.plots`, which loads matplotlib and so is not imported here.
"""
