"""Labels that say only that the class is not known."""

import re
from collections.abc import Collection

_KNOWING = (
    r"known|assigned|identifi(?:ed|able)|determin(?:ed|ate|able)|classifi(?:ed|able)|label+ed|"
    r"sexed|recorded|specified|attributed|allocated|categori[sz]ed|diagnosed|defined|grouped|"
    r"provenanced|sourced|stated|assessed|annotated|available|applicable"
)
"""What a recorder does to a row. What is done to a subject, as in "untreated", makes a class."""
_NEGATED = re.compile(rf"(?:un|in|non|not(?: yet)?|to be) ?({_KNOWING})")
_OTHERS = re.compile(
    r"unkn?|unid(ent)?|[iu]ndet|tbd|missing|no (data|label|id)|"
    r"inconnue?|ind[eé]termin[eé]e?|desconocid[oa]|indeterminad[oa]|unbekannt|unbestimmt|onbekend"
)
_NOUN = r"spp?|species|sex|class|group|type|source|origin|sample"
_TRIMMINGS = re.compile(rf"^({_NOUN}) | ({_NOUN})$| ?\d+$")
"""As in "sex unknown", "unidentified sp." and "unknown 2"."""


def is_placeholder(label: str, others: Collection[str] = ()) -> bool:
    """`others` are the labels beside it, in lower case: "defined" makes "undefined" a class."""
    words = _TRIMMINGS.sub("", " ".join(re.findall(r"[^\W_]+", label.casefold())))
    if negated := _NEGATED.fullmatch(words):
        return negated[1] not in others
    return _OTHERS.fullmatch(words) is not None
