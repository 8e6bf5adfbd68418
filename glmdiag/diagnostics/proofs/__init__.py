"""Proofs that no set of rows or groups can do something to a least-squares fit.

`minimum` and `maximum` ask the two questions. `conditions` reduces each to quadratic forms in the fit of `partialled`.
`pairs` and `levels` bound what a deletion takes from a form, and `branching` closes the gap that they leave.
"""
