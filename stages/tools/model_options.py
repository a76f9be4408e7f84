"""The options that name a saved model, and its loading."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from model.errors import ModelError
from stages.common.errors import UsageError
from stages.common.paths import MODEL

if TYPE_CHECKING:
    from model.prediction.grounder import Grounder

MEMORY_ADVICE = "Close other programs on the device, or pass --device cpu."
OWN_WORKSPACE = "Run this command in the workspace that trained it."


def add_model_options(parser: ArgumentParser, *, runs: bool = True) -> None:
    """A command that `runs` it as it is can choose the device, and trust its code."""
    parser.add_argument(
        "--model",
        metavar="DIR",
        default=str(MODEL),
        help="a folder, a hub name or `untrained` (default: %(default)s)",
    )
    if not runs:
        parser.set_defaults(device="cpu", trust_remote_code=None)
        return
    parser.add_argument(
        "--trust-remote-code", action="store_true", help="run the code that the model carries"
    )
    parser.add_argument("--device", help="such as cpu or cuda:1 (default: a GPU if there is one)")


def load_model(arguments: Namespace) -> "Grounder":
    if arguments.model == str(MODEL) and not MODEL.exists():
        raise UsageError(
            f"there is no saved model at {MODEL}. Name one with --model, or try --model untrained, "
            "which needs no labels"
        )
    from model.prediction.grounder import Grounder
    from model.storage.saved_code import HOW_TO_RUN

    trusts = arguments.trust_remote_code
    try:
        return Grounder.from_pretrained(
            arguments.model, device=arguments.device, trust_remote_code=bool(trusts)
        )
    except ModelError as error:
        if trusts is None:  # the command has no such option
            raise ModelError(str(error).replace(HOW_TO_RUN, OWN_WORKSPACE)) from None
        raise
