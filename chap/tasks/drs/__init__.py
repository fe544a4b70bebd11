"""Discourse representation structures, as the Parallel Meaning Bank writes them."""

from chap.tasks.drs.task import DRS

__all__ = ["DRS"]
