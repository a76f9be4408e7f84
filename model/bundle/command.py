"""The command line of a bundle's predict.py."""

import os
import sys
import warnings
from argparse import ArgumentParser
from pathlib import Path

from ..errors import ModelError
from ..prediction.printing import print_predictions
from .grounder import OnnxGrounder


def main(folder: Path) -> None:
    parser = ArgumentParser(description="Find the box for each phrase in a picture.")
    parser.add_argument("image", metavar="IMAGE", help="a picture file")
    parser.add_argument("phrases", metavar="PHRASE", nargs="+", help="what to find, each in quotes")
    parser.add_argument("--json", action="store_true", help="print a JSON list")
    parser.add_argument(
        "--tiles", action="store_true", help="look for class names in tiles; needs supervision"
    )
    arguments = parser.parse_intermixed_args()
    image, phrases = arguments.image, arguments.phrases
    try:
        if files := list(filter(os.path.isfile, phrases)):
            raise ModelError(f"{files[0]!r} is a file, but only the first argument is a picture")
        with warnings.catch_warnings(record=True) as caught:
            found = OnnxGrounder(folder).predict(image, phrases, tiles=arguments.tiles)
    except ModelError as error:
        sys.exit(f"error: {error}")
    for each in caught:
        print(f"warning: {each.message}", file=sys.stderr)
    print_predictions([(image, each) for each in found], False, arguments.json)
