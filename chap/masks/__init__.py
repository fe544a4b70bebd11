"""Mask policies: from the stack machine's state to the positions that a token may see.

>>> import penman
>>> from chap.linearize import Form
>>> target = Form.named("down-double").encode(penman.decode("(a / alpha :arg0 (b / beta))"))
>>> for symbol, row in zip(target.symbols, MaskPolicy.named("down-double").mask(target)):
...     print("".join("#" if visible else "." for visible in row), symbol)
#........ (
##....... alpha
###...... :arg0
####..... (
#####.... beta
...###... )₁
###..##.. )₂
###..#.#. )₁
.......## )₂
"""

from chap.masks.policies import MaskPolicy, unpack

__all__ = ["MaskPolicy", "unpack"]
