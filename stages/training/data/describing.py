"""Says what mixing and filtering leave of the training set."""

from collections.abc import Iterator

from pipeline.shards.catalog import Catalog
from pipeline.shards.drawing import count_drawn
from pipeline.shards.mix import Mix
from stages.settings.train import Train
from stages.training.data.plan import labelled_rows, training_rows


def describe_draws(mix: Mix, catalog: Catalog, train: Train) -> Iterator[str]:
    rows = training_rows(catalog, train)
    if len(mix.sets) > 1:
        yield f"Dropped {len(mix.dropped):,} training picture(s) that one of the sets holds out."
    if train.filter.acts:
        labelled = len(labelled_rows(catalog, train.label_fraction, train.seed))
        yield f"train.filter keeps {len(rows):,} of {labelled:,} training expressions."
    counts = count_drawn(catalog, rows)
    total = sum(counts.values())
    for number, count in counts.items() if len(mix.sets) > 1 or total != len(rows) else ():
        name = " + ".join(mix.sets[number].datasets)
        yield f"An epoch draws {count:,} expressions ({count / total:.0%}) from {name}."
