"""`tobvg serve`."""

import os
import socket
from argparse import ArgumentParser, Namespace
from ipaddress import ip_address

from model.errors import import_extra
from stages.common.errors import UsageError
from stages.tools.model_options import add_model_options, load_model

HELP = "answer over HTTP, with a page on which to try the model"


def add_arguments(parser: ArgumentParser) -> None:
    add_model_options(parser)
    parser.add_argument(
        "--host",
        metavar="ADDRESS",
        default="127.0.0.1",
        help="where to listen; 0.0.0.0 lets other machines in (default: %(default)s)",
    )
    parser.add_argument(
        "--port", type=int, default=8000, help="0 takes any free one (default: %(default)s)"
    )
    parser.add_argument(
        "--allow-host",
        metavar="NAME",
        action="append",
        help="a name under which clients reach it, besides localhost; may be repeated",
    )


def run(arguments: Namespace) -> None:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # for a model that is fetched from the hub
    host, is_ipv6 = arguments.host, ":" in arguments.host
    try:  # first, so that a taken port is known before the model has loaded
        family = socket.AF_INET6 if is_ipv6 else socket.AF_INET
        listener = socket.create_server((host, arguments.port), family=family)
    except (OSError, OverflowError) as error:
        raise UsageError(f"cannot listen there; choose another --host or --port: {error}") from None
    with listener:
        app = import_extra("stages.tools.serving.app", "serve")
        grounder = load_model(arguments)
        address, port = listener.getsockname()[:2]
        if not ip_address(address).is_loopback:
            print("warning: it has no password, so anyone who reaches it can use the model.")
        shown = f"[{host}]" if is_ipv6 else host
        print(f"Serving {arguments.model} at http://{shown}:{port}/ until Ctrl-C.", flush=True)
        is_name = not is_ipv6 and host not in (address, "localhost")
        app.serve(grounder, listener, [*(arguments.allow_host or ()), *[host] * is_name])
