"""Simultaneous transfers, described in TransferBench's language."""
