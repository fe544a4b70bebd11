"""The words of sequence box notation."""

import re

BOX, MEMBER, UNLINKED = "box", "member", "unlinked"

CONCEPT = re.compile(r'[^\s"\x00-\x1f]+\.[nvarx]\.[0-9]+')
"""A WordNet synset, such as `win.v.01`."""
INDEX = re.compile(r"[-+<>][0-9]{1,9}")
"""Counts concepts with `-` and `+`, and boxes with `<` and `>`."""
UNQUOTED = re.compile(r"[a-z]+|[A-Z]|[-+?]|[0-9][0-9./:-]*|'[0-9X]+'")
"""The constants that are written without quotes, unless they are names."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


RELATIONS = _words("""
    ALTERNATION ATTRIBUTION COMMENTARY CONDITION CONJUNCTION CONSEQUENCE CONTINUATION CONTRAST ELABORATION
    EXPLANATION NECESSITY NEGATION POSSIBILITY PRECONDITION RESULT SOURCE
""")
"""Each opens a box."""

TO_BOX = _words("Proposition")
"""The roles that a parser gives a box as their value."""

INVERSES = _words("AttributeOf ColourOf ContentOf InstanceOf PartOf SubOf")

ROLES = (
    INVERSES
    | TO_BOX
    | _words("""
    Affectee Affector Agent Asset Attribute Bearer Beneficiary Causer ClockTime Co-Agent Co-Patient Co-Theme
    Colour Consumer Content Context Creator DayOfMonth DayOfWeek Decade Degree Destination Duration Equal
    Experiencer Extent FeatureOf Finish Frequency Goal Instance Instrument Location MadeOf Manner Material
    Measure MonthOfYear Name Of Operand Order Owner Part Participant Path Patient Pivot Precondition Product
    Quantity Recipient Result Role Source Start Stimulus Sub Theme Time Title Topic Unit User Value
    YearOfCentury

    ANA APX BOT EPR EQU ESU LEQ LES MOR NEQ STI STO SXN SXP SXY SY1 SY2 SZN SZP TAB TCT TIN TOP TPR TSU
""")
)
"""What a concept may have: semantic roles, and then comparison operators."""
