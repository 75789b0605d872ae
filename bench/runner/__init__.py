"""Runs the workloads, and turns their figures into tables, plots and verdicts."""
