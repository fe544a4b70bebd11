"""Smatch, over triples."""

from chap.evaluate.smatch import Counts, smatch
from chap.evaluate.triples import Triples

__all__ = ["Counts", "Triples", "smatch"]
