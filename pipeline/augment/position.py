"""Whether a sentence stays true when the picture is cut down around its object.

Only a description of the object itself does. Anything else leans on the frame, on other objects
of its kind, or on a landmark, and a crop may move or remove each of those.
"""

import re

from .appearance import COLOURS
from .mirror import OPPOSITE, why_no_flip
from .words import any_word, split_words, typos_of, word_set

_LONG_PLACES = word_set(
    "bottom middle center centre corner front background foreground upper lower closest nearest "
    "farthest furthest behind between partial second above below under"
)
_PLACES = (
    _LONG_PLACES
    | OPPOSITE.keys()
    | word_set(
        "top tp bot btm mid central centered centred back bg bck rear frt fore forefront side "
        "sides edge end border margin row column quadrant far close closes near distant distance "
        "high low up down north south northern southern here there way ahead frame picture pic "
        "photo image screen camera view first third fourth fifth sixth seventh eighth ninth tenth "
        "last st nd rd th main lead leader leading following trailing us inner outer "
        "smack prominent"
    )
)
_PLACE_TYPOS = typos_of(_LONG_PLACES) - word_set(
    "flower mower power tower lover supper corned blow"
)
_PLACE_INSIDE = re.compile(
    r"bott[oa]m|middl|cent(?:er|re)|corner|front|ground|most$|tween|closest|ontop|offscreen"
    r"|^(?:top(?!p|less)|bot(?!h|tle)|midd|inb|upper|lower|under)"
)
_VISIBILITY = word_set(
    "half part partly partially portion cut cutoff cropped off visible seen see seeing showing "
    "shown barely hidden obscured blocked whole full fully entire complete completely sliver"
)
_COMPARISON = re.compile(
    any_word("more less least than other others another only alone lone same best next not")
    + r"|\b(?:big|larg|small|tall|short|long|high|low|clos|near|f[au]rth|dark|light|bright|old"
    + r"|young|fat|thin|thick|wid|tini|littl|full)[gtn]?er\b"
    + r"|\b(?!(?:v|ch|r|n|t|gu|for|cr|arm ?r|headr|harv)est\b)\w+est\b"
)
_RELATIONS = word_set(
    "on onto at by to from into inside outside within beside besides above below under underneath "
    "beneath over atop against across along alongside around among amongst amid opposite toward "
    "towards through past beyond out away adjacent nearby inbetween nextto where whose that which "
    "who being held ridden holds hold rides eats carries pulls touches faces looks watches "
    "holding carrying riding touching facing looking watching pulling pushing feeding petting "
    "s mans womans guys girls boys ladys kids persons reflection reflected"
)
# "her chair" and "the chair he sits in" point at someone who is outside the box.
_DANGLING = re.compile(r"^(?:his|her|their)\b|\b(?:in|has|with)$")
_ATTACHERS = word_set("in with w has having without")
_JOINERS = _ATTACHERS | word_set("and wearing")
_OWN_FEATURES = word_set(
    COLOURS + " shirt shirts tshirt tee top jacket coat sweater sweatshirt hoodie hood vest suit "
    "tie dress skirt pants jeans shorts trousers uniform jersey outfit clothes clothing apron "
    "blouse blazer robe gown wetsuit bikini scarf hat cap helmet beanie headband bandana glasses "
    "sunglasses shades goggles gloves shoes boots socks sleeve sleeves collar hair ponytail beard "
    "mustache moustache head face eyes ears horns tusks tail mane fur stripe stripes plaid dots "
    "spots pattern print sprinkles frosting icing"
)
_INNOCENT_ING = word_set("wearing thing something clothing frosting icing building ring wing king")


def why_no_crop(text: str) -> str | None:
    """The first rule that keeps this sentence out of a cropped picture, if any does."""
    words = split_words(text)
    if words[-1:] == ["on"] and not _JOINERS.isdisjoint(words):  # "with a hat on"
        words.pop()
    if any(map(_is_place, words)) or why_no_flip(text):
        return "position"
    if not _VISIBILITY.isdisjoint(words):
        return "visibility"
    if _COMPARISON.search(" ".join(words)):
        return "comparison"
    if (
        not _RELATIONS.isdisjoint(words)
        or _DANGLING.search(" ".join(words))
        or _names_landmark(words)
    ):
        return "landmark"
    return None


def _is_place(word: str) -> bool:
    return word in _PLACES or word in _PLACE_TYPOS or bool(_PLACE_INSIDE.search(word))


def _names_landmark(words: list[str]) -> bool:
    """True of "man in a boat" and "man walking a dog"; false of "man in a red shirt"."""
    words = [word for word in words if word not in ("a", "an", "the", "is")]
    attached = False
    for before, word, after in zip(["", *words], words, [*words[1:], ""], strict=False):
        ends_clause = not after or after in _JOINERS
        if word == "and":
            attached = attached or before not in _OWN_FEATURES
        elif word in _JOINERS:
            attached = word != "wearing"
        elif ends_clause:
            if attached and word not in _OWN_FEATURES:
                return True
        elif before and word.endswith("ing") and word not in _INNOCENT_ING:
            return True
    return False
