"""Which of a catalog's rows an epoch uses, and how often: filters, weights and small boxes."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..common.errors import DataError
from ..common.schema import nearest
from .catalog import Catalog
from .filters import Filter


def filtered(catalog: Catalog, rows: np.ndarray, wanted: Filter) -> np.ndarray:
    """Those of these rows of the catalog's queries that pass. An absence has no box to fail by."""
    if not wanted.acts:
        return rows
    queries = catalog.queries[rows]
    ratio = queries["box_ratio"]
    passes = ~(ratio < wanted.min_box_ratio) & ~(ratio > wanted.max_box_ratio)
    if wanted.generated is not None:
        passes &= queries["generated"] == wanted.generated
    if wanted.min_words > 1 or wanted.max_words:
        words = pc.count_substring_regex(catalog.label("text", queries), r"[^\s\pZ]+").to_numpy()
        passes &= (words >= wanted.min_words) & (words <= (wanted.max_words or np.inf))
    if wanted.datasets:
        passes &= _is_among(catalog, queries, "dataset", wanted.datasets)
    if wanted.categories:
        passes &= _is_among(catalog, queries, "category", wanted.categories)
    if wanted.without_categories:
        passes &= ~_is_among(catalog, queries, "category", wanted.without_categories)
    return np.asarray(rows[passes])


def count_drawn(catalog: Catalog, rows: np.ndarray) -> dict[int, int]:
    """How many rows an epoch draws from each set, by its number. It is so in every epoch."""
    return {number: count for number, _, count in _by_set(catalog, rows)}


def drawn(
    catalog: Catalog, rows: np.ndarray, small_boxes: float, rng: np.random.Generator
) -> np.ndarray:
    """The rows in order, each as many times as this epoch uses it.

    A set's weight fixes its count, within which a row's chance goes by `box_ratio ** -small_boxes`.
    The draw is systematic, so a row that is due 2.3 times comes two or three times.
    """
    times = np.ones(len(rows), int)
    for _, places, count in _by_set(catalog, rows):
        if count == len(places) and not small_boxes:
            continue
        places = rng.permutation(places)
        chances = catalog.queries["box_ratio"][rows[places]].astype(float) ** -small_boxes
        is_absence = np.isnan(chances)
        chances[is_absence] = 1 if is_absence.all() else chances[~is_absence].mean()
        due = np.cumsum(chances)
        times[places] = np.diff(np.floor(due / due[-1] * count + rng.random()), prepend=0)
    return np.repeat(rows, times)


def _by_set(catalog: Catalog, rows: np.ndarray) -> Iterator[tuple[int, np.ndarray, int]]:
    owners = catalog.samples_of(rows, "set")
    for number in np.unique(owners).tolist():
        places = np.flatnonzero(owners == number)
        yield number, places, max(1, round(catalog.sets[number].weight * len(places)))


def _is_among(catalog: Catalog, queries: np.ndarray, name: str, values: list[str]) -> np.ndarray:
    """Letter case does not count. A value that no label has is refused, as it would do nothing."""
    known = [each for each in pc.unique(catalog.labels[name]).to_pylist() if each]
    wanted = {value.casefold() for value in values}
    if unknown := wanted - {each.casefold() for each in known}:
        guess = f"; did you mean {nearest(min(unknown), known)!r}?" if known else "."
        raise DataError(f"The filter names the {name} {min(unknown)!r}, which no label has{guess}")
    spelt = pa.array([each for each in known if each.casefold() in wanted])
    return np.asarray(pc.is_in(catalog.label(name, queries), spelt).to_numpy())
