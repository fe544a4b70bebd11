"""Sequence box notation: one DRS, to and from its structure.

>>> structure = parse('male.n.02 Name "Tom" NEGATION <1 swim.v.01 Theme -1')
>>> structure.edges[2:]
[('b0', 'NEGATION', 'b1'), ('b1', 'member', 's1'), ('s1', 'Theme', 's0')]
>>> format(structure)
'male.n.02 Name "Tom" NEGATION <1 swim.v.01 Theme -1'
"""

import re

from chap.errors import DataError
from chap.tasks.drs.inventory import BOX, CONCEPT, INDEX, MEMBER, RELATIONS, ROLES
from chap.tasks.drs.structure import Structure, is_unquoted, quoted
from chap.tasks.notation import MAX_EDGES, MAX_NODES

_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|".*|[^\s"]+')
_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"')


def split(line: str) -> tuple[list[str], str]:
    """A line's tokens, and its comment from the `%` on."""
    tokens: list[str] = []
    for found in _TOKEN.finditer(line):
        if found[0][0] == "%" and not CONCEPT.fullmatch(found[0]):
            return tokens, line[found.start() :]
        tokens.append(found[0])
    return tokens, ""


def parse(*lines: str) -> Structure:
    """The structure that some lines describe. A `DataError` says why they are ill-formed."""
    tokens = iter([token for line in lines for token in split(line)[0]])
    labels = {"b0": BOX}
    edges: list[tuple[str, str, str]] = []
    box, concept, indices = 0, -1, []
    for token in tokens:
        if len(labels) >= MAX_NODES or len(edges) >= MAX_EDGES:
            raise DataError(f"the DRS has more than {MAX_NODES:,} nodes or {MAX_EDGES:,} edges")
        if CONCEPT.fullmatch(token):
            concept += 1
            labels[f"s{concept}"] = token
            edges.append((f"b{box}", MEMBER, f"s{concept}"))
            continue
        if token not in RELATIONS and token not in ROLES:
            raise DataError(f"{token!r:.40} is no concept, role or discourse relation")
        value = next(tokens, "")
        if token in RELATIONS:
            if not (INDEX.fullmatch(value) and value[0] in "<-"):
                raise DataError(f"{token} needs an earlier box, such as <1")
            box += 1
            labels[f"b{box}"] = BOX
            if back := int(value[1:]):
                edges.append((f"b{max(box - back, 0)}", token, f"b{box}"))
        elif concept < 0 or not value or CONCEPT.fullmatch(value):
            raise DataError(f"{token} has no {'value' if concept >= 0 else 'concept before it'}")
        elif INDEX.fullmatch(value):
            step = int(value[1:]) * (-1 if value[0] in "-<" else 1)
            target = f"b{max(box + step, 0)}" if value[0] in "<>" else f"s{concept + step}"
            edges.append((f"s{concept}", token, target))
            indices.append((target, f"{labels[f's{concept}']} {token} {value}"))
        elif value[0] == '"' and not _STRING.fullmatch(value):
            raise DataError("a string has no closing quote")
        else:
            edges.append((f"s{concept}", token, value if value[0] == '"' else quoted(value)))
    for target, written in indices:
        if target not in labels:
            raise DataError(f"the index in {written!r:.80} is out of range")
    if len(labels) == 1:
        raise DataError("the entry has no DRS")
    return Structure(labels, [*dict.fromkeys(edges)])


def format(structure: Structure) -> str:
    """The structure as one line."""
    branches = structure.branches()
    links = {target: (source, role) for source, role, target in structure.edges if role in RELATIONS}
    boxes: dict[str, int] = {}
    for box in sorted(structure.boxes, key=lambda name: int(re.sub(r"\D", "", name)[:9] or 0)):
        chain = [box]  # a box must follow the one that it is linked from
        while chain[-1] in links and chain[-1] not in boxes:
            if len(chain) > len(links):
                raise DataError("the discourse relations form a cycle")
            chain.append(links[chain[-1]][0])
        for each in reversed(chain):
            boxes.setdefault(each, len(boxes))
    members = {box: [target for role, target in branches[box] if role == MEMBER] for box in boxes}
    places = {concept: i for i, concept in enumerate(each for own in members.values() for each in own)}
    words = []
    for box, number in boxes.items():
        parent, relation = links.get(box, (box, "CONTINUATION"))
        words += [relation, f"<{number - boxes[parent]}"] if number else []
        for concept in members[box]:
            words.append(structure.labels[concept])
            for role, target in branches[concept]:
                if target in boxes:
                    value = f"{'>' if boxes[target] > number else '<'}{abs(boxes[target] - number)}"
                elif target in places:
                    value = f"{places[target] - places[concept]:+}"
                else:
                    value = target[1:-1] if is_unquoted(role, target) else target
                words += role, value
    return " ".join(words)
