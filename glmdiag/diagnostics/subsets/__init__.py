"""Searching for the few cases, or groups of cases, whose deletion moves a target most."""
