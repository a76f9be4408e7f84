"""What a sentence becomes in the mirrored picture, or why it cannot be mirrored."""

import re

from .words import WORD, any_word, split_words, typos_of, word_set

_ENDINGS = ("", "most", "est", "ish", "y", "ier", "iest", "ward", "wards", "hand", "handed")
OPPOSITE = {
    side + ending: other + ending
    for side, other in (("left", "right"), ("right", "left"))
    for ending in _ENDINGS
}

_SIDE_TYPOS = typos_of(["left", "right", "leftmost", "rightmost"]) | word_set(
    "l r lt rt lf le ri ft ght rite rit rig rihg rhite lhs rhs"
)
_SIDE_FRAGMENT = re.compile(r"lef|righ|rigt|rihg|rgh?t|lft")
_NO_SIDE = re.compile(
    r"(?:b|f|sp|copy|up|out|down)right(?:s|ly|er|est|ness|on|ened)?|leftovers?|cleft|elef[ap]\w*"
    r"|[lntfsme]ight|loft|lift"
)

# After one of these, "left" and "right" are sides whatever follows.
_BEFORE_A_SIDE = word_set(
    "on the far from to at upper lower very farthest furthest extreme most his its my your our"
)
_AFTER_NO_SIDE = {
    "right": word_set(
        "about above across after against along around at atop away before behind below beneath "
        "beside besides between by close dead down here in infront inside into near next now off "
        "on onto opposite out outside over past smack there through to toward towards under "
        "underneath up where beind behing nex nest nextto abov bellow undr"
    ),
    "left": word_set("over behind alone open out unattended uneaten untouched"),
}
_IDIOM = re.compile(
    r"\bright (?:side up|angled?|way)\b|\b(?:up|all|thats|that s|were|re|it|this|be|not) right$"
    r"|\b(?:got|get|guess|guessed|am i|you are|you were|youre|picked the|chose the) (?:it )?right\b"
    r"|\b(?:what is|whats|what s|been|was|were|has|have|had|who|someone) left\b"
    r"|\b(?:with|has|have|having|only|last)\b.*"
    + any_word(
        "slices? pieces? bites? food wine beer drink juice milk water liquid "
        "more most less least half little some much lot"
    )
    + " left(?: in| on|$)"
)
# "far light" and "second from lift" are slips of the finger that happen to be words.
_SLIP = re.compile(
    r"\b(?:on|far|from|to|top|bottom|upper|lower) (?:[lntfse]ight|bright|lift|loft)$"
    r"|\b(?:[nte]ight|lift|upright) (?:corner|side)\b|\bup right\b"
)
_COMPASS = re.compile(
    r"\b(?:north|south)?(?:east|west)(?:ern|erly|wards?)?(?:most|side)?\b|clockwise"
    + "|"
    + any_word("ne nw se sw starboard")
    + r"|\b(?:port|drivers?|passengers?) (?:s )?(?:side|seat)\b"
)
_NUMBER_WORDS = "two three four five six seven eight nine ten eleven twelve"
_CLOCK = re.compile(
    r"\bo ?cl[a-z]*k\b|[a-z]oclock|\b(?:pm|noon)\b"
    rf"|\b(?:at|about|around) {any_word(_NUMBER_WORDS)}"
    rf"|{any_word('one ' + _NUMBER_WORDS)} (?:o|am)\b"
)
_WRITING = re.compile(
    any_word(
        "says? saying said reads? written writing writes? words? worded letters? lettering text "
        "numbers? numbered numerals? digits? spell\\w* labell?ed titled? named? marked initials? "
        "time [a-z]+teen twenty thirty fou?rty fifty sixty seventy eighty ninety hundred"
    )
    # A lone letter is a letter on something, unless English or its shorthand uses it as a word.
    + r"|\b[b-hj-mp-rvx-z]\b|\b[stu] shaped?\b"
)
_COUNTING_DIGITS = re.compile(r"\b\d+ (?:st|nd|rd|th)\b|\b\d (?=(?:\w+ )?(?:from|frm)\b)")
_ORDINAL = any_word(
    "first second third fourth forth fifth sixth seventh eighth ninth tenth last secound frist "
    "secon seond scond thrid st nd rd th"
)
_UPRIGHT_ORDER = re.compile(
    _ORDINAL
    + r" (?:(?:row|shelf|layer|level|tier|floor)\b"
    + r"|(?:\w+ ){0,2}(?:from|to) (?:the )?(?:top|bottom|front|back|us|camera)\b"
    + r"|(?:closest|nearest|highest|lowest|\w+gest|tallest|smallest)\b)"
)
_ORDER = re.compile(_ORDINAL + "|" + any_word("before after") + r"|\bnext one\b")


def is_garbled_side(word: str) -> bool:
    """A misspelt, shortened or run-together "left" or "right"."""
    if word in OPPOSITE or _NO_SIDE.fullmatch(word):
        return False
    return word in _SIDE_TYPOS or bool(_SIDE_FRAGMENT.search(word))


def reads_writing(text: str) -> bool:
    """Whether the sentence depends on letters or digits that can be read in the picture."""
    plain = _COUNTING_DIGITS.sub("", " ".join(split_words(text)))
    return bool(_WRITING.search(plain) or re.search(r"\d", plain) or re.search('["“”#]', text))


def why_no_flip(text: str) -> str | None:
    """The first rule that keeps this sentence out of a mirrored picture, if any does."""
    words = split_words(text)
    plain = " ".join(words)
    if any(map(is_garbled_side, words)) or _SLIP.search(plain):
        return "garbled side"
    if _IDIOM.search(plain) or _has_doubtful_side(words):
        return "perhaps no side"
    if _COMPASS.search(plain):
        return "compass"
    if _CLOCK.search(plain):
        return "clock position"
    if reads_writing(text):
        return "writing or number"
    # With no side named, people count from the left.
    if OPPOSITE.keys().isdisjoint(words) and _ORDER.search(_UPRIGHT_ORDER.sub("", plain)):
        return "order with no side"
    return None


def mirror_sentence(text: str) -> str | None:
    """The sentence for the mirrored picture, or None where no rewrite is sure to be true."""
    return None if why_no_flip(text) else WORD.sub(_swap_side, text)


def _has_doubtful_side(words: list[str]) -> bool:
    return any(
        after in _AFTER_NO_SIDE.get(word, ()) and before not in _BEFORE_A_SIDE
        for before, word, after in zip(["", *words], words, words[1:], strict=False)
    )


def _swap_side(match: re.Match[str]) -> str:
    word = match.group()
    swapped = OPPOSITE.get(word.lower())
    if swapped is None:
        return word
    if word.isupper():
        return swapped.upper()
    return swapped.capitalize() if word[0].isupper() else swapped
