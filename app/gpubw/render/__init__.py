"""Runs as text. Every renderer is a pure function of a run."""
