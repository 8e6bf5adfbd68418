"""Any estimator, known only as a function of a data frame."""
