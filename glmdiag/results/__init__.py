"""What users hold: thin, labelled views of the models and diagnostics."""
