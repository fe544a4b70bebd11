"""Constrained, pointer-aware search. It sees the network only through the `Stepper` interface."""

from chap.decode.decoders import Candidate, Decoder, Hypothesis
from chap.decode.search import search
from chap.decode.step import Scores, Step, Stepper

__all__ = ["Candidate", "Decoder", "Hypothesis", "Scores", "Step", "Stepper", "search"]
