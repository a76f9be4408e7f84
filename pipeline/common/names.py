"""Class names in English: their plurals, and which of them mean the same."""

import re
import unicodedata
from functools import lru_cache

IRREGULAR = {
    **{"person": "people", "man": "men", "woman": "women", "child": "children", "foot": "feet"},
    **{"tooth": "teeth", "mouse": "mice", "goose": "geese", "knife": "knives", "leaf": "leaves"},
    **{"shelf": "shelves", "wolf": "wolves", "calf": "calves", "nucleus": "nuclei"},
    **{"tomato": "tomatoes", "potato": "potatoes", "bacterium": "bacteria"},
    **{word: word for word in ("sheep", "fish", "deer", "aircraft", "people", "men", "women")},
}
# Each group names one kind of thing. A wider or a narrower word, such as "vehicle", is in none.
SYNONYMS = """
    sofa couch settee, airplane aeroplane plane aircraft, car automobile auto, truck lorry,
    bicycle bike pushbike, motorcycle motorbike, ship boat vessel, person human pedestrian,
    tv television tvmonitor telly, phone cellphone mobilephone smartphone, fridge refrigerator,
    trashcan garbagecan dustbin trashbin garbagebin rubbishbin wastebin, trash garbage rubbish,
    helmet hardhat safetyhelmet, donut doughnut, rug carpet, harbor harbour, tire tyre, taxi cab,
    trafficlight trafficsignal stoplight, licenseplate licenceplate numberplate, kid child,
    sidewalk pavement, crosswalk zebracrossing, faucet tap, flashlight torch, elevator lift,
    pants trousers, sweater jumper pullover, sneaker trainer, backpack rucksack,
    eggplant aubergine, zucchini courgette, cookie biscuit, stroller pram pushchair,
    laptop notebookcomputer, remote remotecontrol, hairdrier hairdryer, glasses spectacles,
    wardrobe closet, curtain drape, rabbit bunny, pig hog, rock stone,
    diningtable table, pottedplant houseplant, firehydrant hydrant, rbc redbloodcell erythrocyte,
    wbc whitebloodcell leukocyte, platelet thrombocyte, baseballdiamond baseballfield
"""


def name_words(text: str) -> list[str]:
    """ "Storage_tank" and "storage tank" have the same words."""
    return re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", text).casefold())


@lru_cache(maxsize=4096)
def name_key(text: str) -> str:
    """Equal for names that differ in letter case or in what parts their words."""
    return "".join(name_words(text)) or text


def plural(name: str) -> str:
    head, space, last = name.rpartition(" ")
    if last in IRREGULAR:
        return head + space + IRREGULAR[last]
    if is_plural(name):
        return name
    if re.search("[^aeiou]y$", name):
        return f"{name[:-1]}ies"
    return name + ("es" if re.search("(s|x|z|ch|sh)$", name) else "s")


def is_plural(name: str) -> bool:
    last = name.rpartition(" ")[2]
    is_irregular = last in IRREGULAR.values() and IRREGULAR.get(last) != last
    return is_irregular or last in ("people", "men", "women") or bool(re.search("[^siu]s$", last))


def forms(name: str) -> set[str]:
    """The keys of its singular and its plural, generously: a form that is no word does no harm."""
    name = " ".join(name_words(name)) or name
    found = {name, plural(name), f"{name}s"}
    found |= {name.removesuffix(many) + one for one, many in IRREGULAR.items() if name == many}
    if is_plural(name):
        found |= {name.removesuffix("s"), name.removesuffix("es"), re.sub("ies$", "y", name)}
    return set(map(name_key, found))


_GROUPS = [set().union(*map(forms, group.split())) for group in SYNONYMS.split(",")]


def with_synonyms(name: str) -> set[str]:
    """The keys of all the ways to say it."""
    key = name_key(name)
    return forms(name).union(*(group for group in _GROUPS if key in group))
