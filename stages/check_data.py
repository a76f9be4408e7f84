"""Stage `check_data`: stops at a bad data setting, before any output is replaced."""

from stages.common.data_settings import load_data_settings
from stages.common.errors import run
from stages.common.inputs import link_inputs


def main() -> None:
    data = load_data_settings().data
    link_inputs({"data.annotations": data.annotations, "data.images": data.images}, "data-probe")


if __name__ == "__main__":
    run(main)
