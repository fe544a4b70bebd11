"""Constrained, pointer-aware search. It sees the network only through the `Stepper` interface."""

from chap.decode import consensus  # noqa: F401, as importing it registers its kind
from chap.decode.decoders import Candidate, Decoder, Hypothesis
from chap.decode.search import Job, search
from chap.decode.step import Scores, Step, Stepper, ensemble

__all__ = ["Candidate", "Decoder", "Hypothesis", "Job", "Scores", "Step", "Stepper", "ensemble", "search"]
