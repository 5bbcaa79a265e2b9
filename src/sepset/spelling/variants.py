"""Spellings that are right on one side of the Atlantic, and that the English list has only as on the other."""

import re
from typing import Any

_OUR = "ard arb arm behavi cand clam col demean endeav fav ferv flav harb hon hum lab neighb od parl ranc rig rum"
_MORE_OUR = "sav savi splend succ tum val vap vig"
_LL = "cancel channel counsel dial duel equal fuel funnel grovel initial jewel label level libel marshal marvel model"
_MORE_LL = "panel pedal quarrel ravel rival shovel signal snorkel spiral stencil swivel total travel tunnel wool"
_REWRITES: list[tuple[str, Any]] = [
    (f"({'|'.join(f'{_OUR} {_MORE_OUR}'.split())})or", r"\1our"),
    (f"({'|'.join(f'{_LL} {_MORE_LL}'.split())})(?=ed|ing|er|or|ist|ous|en)", r"\1l"),
    (
        "(calib|cent|fib|lit|lust|meag|met|sab|scept|somb|spect|theat)er(ed)?",
        lambda found: found[1] + "re" + "d" * bool(found[2]),
    ),
    ("(?<=...)is(?=e$|e[dsr]|ing|ation)", "iz"),
    ("(?<=l)yz", "ys"),
    ("(anal|catal|dial)og(?=s?$)", r"\1ogue"),
    ("(def|lic|off|pret)ense", r"\1ence"),
    ("(enrol|fulfil|instal|skil|wil)l(?=ment|ful|s?$)", r"\1"),
    ("(an|arch|f|gyn|h|leuk|orthop|p)e(?=mi|sth|olog|ces|colog|mo|di)", r"\1ae"),
    ("aluminum", "aluminium"),
    ("maneuver", "manoeuvre"),
    ("skeptic", "sceptic"),
    ("jewelry", "jewellery"),
    ("^mold", "mould"),
    ("^plow", "plough"),
]
_COMPILED = [(re.compile(pattern), other) for pattern, other in _REWRITES]
_ANY = re.compile("|".join(pattern for pattern, _ in _REWRITES))


def other_spellings(word: str) -> list[str]:
    return [pattern.sub(other, word) for pattern, other in _COMPILED] if _ANY.search(word) else []
