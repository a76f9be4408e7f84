"""Which sentences depend on colour or on sharpness."""

import re

from .mirror import reads_writing
from .words import any_word, split_words

COLOURS = (
    "black blk white whit grey gray silver red reddish pink orange yellow yello gold golden green "
    "blue navy teal turquoise cyan purple violet magenta maroon burgundy brown tan beige khaki "
    "cream blond blonde"
)
_COLOUR_OR_SHADE = re.compile(
    any_word(COLOURS)
    + r"|\b(?:dark|light|bright|pale|dim|dull|fade|shad|sun(?:ny|li)|colou?r|neon|pastel|vivid)"
    + r"|\b(?:whit|black|gr[ea]y|pink|yellow|green|blu|brown|purpl|orang)(?:ish|er|est)\b"
)
_FOCUS = re.compile(r"\b(?:blu+rr?(?!s)|(?:un)?focus|fuzz|sharp|(?:un)?clear|crisp|haz[ey])")


def names_colour(text: str) -> bool:
    """Darkened far enough, orange is brown and white is grey."""
    return bool(_COLOUR_OR_SHADE.search(" ".join(split_words(text))))


def needs_sharpness(text: str) -> bool:
    return bool(_FOCUS.search(text.lower())) or reads_writing(text)
