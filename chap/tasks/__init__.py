"""What a kind of graph is: how it is read, written, prepared and scored, and which edges it allows."""

from chap.tasks.amr import AMR
from chap.tasks.bank import Bank
from chap.tasks.base import Task
from chap.tasks.drs import DRS
from chap.tasks.identity import same_graph
from chap.tasks.notation import MAX_DEPTH, Malformed, sentence_of

__all__ = ["AMR", "DRS", "MAX_DEPTH", "Bank", "Malformed", "Task", "same_graph", "sentence_of"]
