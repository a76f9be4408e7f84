"""`tobvg export-model --out DIR`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from model.errors import import_extra
from stages.tools.model_options import add_model_options, load_model

HELP = "write a model as ONNX graphs, with a script that runs them without torch"


def add_arguments(parser: ArgumentParser) -> None:
    add_model_options(parser, runs=False)
    parser.add_argument(
        "--out", metavar="DIR", type=Path, required=True, help="a new or empty folder"
    )
    parser.add_argument("--int8", action="store_true", help="store the weights in 8 bits")
    parser.add_argument(
        "--check-on", metavar="IMAGE", nargs="+", help="check the export on these pictures too"
    )


def run(arguments: Namespace) -> None:
    from model.prediction.pictures import open_picture
    from stages.tools.destinations import check_new_folder

    check_new_folder(arguments.out, is_model=True)
    pictures = list(map(open_picture, arguments.check_on or ()))
    exporting = import_extra("stages.tools.bundling.exporting", "onnx")
    exporting.export(load_model(arguments), arguments.out, arguments.int8, pictures)
