"""A parser, assembled from a spec: parse, save and load."""

from chap.parser.ensemble import Ensemble
from chap.parser.parser import Parser
from chap.parser.result import Result
from chap.parser.spec import ParserSpec

__all__ = ["Ensemble", "Parser", "ParserSpec", "Result"]
