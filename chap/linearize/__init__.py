"""From a graph to the paper's multi-layer target and back, as symbols and as sub-word ids.

>>> import penman
>>> graph = penman.decode("(w / want-01 :ARG0 (b / boy) :ARG1 (g / go-02 :ARG0 b))")
>>> form = Form.named("down-double")
>>> target = form.encode(graph)
>>> print(target)
( want-01 :ARG0 ( boy )₁ )₂ :ARG1 ( go-02 :ARG0 boy→4 )₁ )₂ )₁ )₂
>>> form.decode(target) == graph
True
"""

from chap.linearize.forms import Form
from chap.linearize.grammar import Choices, Grammar, Prefix, TokenSet
from chap.linearize.machine import State
from chap.linearize.subwords import Subwords
from chap.linearize.symbols import NO_ANTECEDENT, NO_POINTER, Symbol, Syntax, Tag, Target
from chap.linearize.vocabulary import Move, Vocabulary

__all__ = [
    "NO_ANTECEDENT",
    "NO_POINTER",
    "Choices",
    "Form",
    "Grammar",
    "Move",
    "Prefix",
    "State",
    "Subwords",
    "Symbol",
    "Syntax",
    "Tag",
    "Target",
    "TokenSet",
    "Vocabulary",
]
