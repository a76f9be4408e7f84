"""Stage `check_data`: stops at a bad data setting or a full disk, before any output is replaced."""

from pipeline.common.disk import check_free_space, format_size
from pipeline.shards.files import locate
from pipeline.shards.manifest import describe_counts
from pipeline.shards.mix import Mix
from stages.common.data_settings import load_data_settings
from stages.common.data_space import DataSpace, estimate_data_space
from stages.common.errors import run_stage
from stages.common.inputs import link_inputs
from stages.common.shards import link_shards


def main() -> None:
    settings = load_data_settings()
    data = settings.data
    files = {"data.annotations": data.annotations, "data.images": data.images}
    link_inputs(dict.fromkeys(files) if data.brings_shards else files, "data-probe")
    if mix := link_shards(data):
        describe(mix)
    if space := estimate_data_space(settings):
        check_space(space)


def describe(mix: Mix) -> None:
    print(
        "The shards are used as they are, so the other `data` and `shards` settings are not read."
    )
    for each in mix.sets:
        print(f"{locate(each.root, '')} has {', '.join(each.datasets)}:")
        for split, entry in each.splits.items():
            print(f"  {split}: {describe_counts(entry)}")
            each.shards(split, 0)  # which finds a missing file


def check_space(space: DataSpace) -> None:
    _, download, outputs, missing = space
    fetched = f"{format_size(download.size)} into {download.folder}" if download.size else "nothing"
    stored = ", ".join(f"{need.what} {format_size(need.size)}" for need in outputs)
    new = format_size(sum(need.size for need in missing))
    print(f"By estimate, the data fetches {fetched} and stores {stored}, of which {new} is new.")
    check_free_space(
        [download, *missing],
        "lower shards.views or shards.max_side, or move the workspace or TOBVG_CACHE elsewhere",
    )


if __name__ == "__main__":
    run_stage(main)
