"""Parse the command line, with errors that suggest the nearest valid command or option."""

import re
from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Sequence
from itertools import takewhile
from typing import NoReturn

from bandwise import __version__
from bandwise._utils.errors import InputError, make_name_error
from bandwise.cli.declarations import COMMANDS


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if message.startswith("unrecognized"):
            message += " (for several columns repeat the option, as in --x a --x b)"
        raise InputError(f"{message}; see {self.prog} --help")


def parse_arguments(arguments: Sequence[str]) -> Namespace:
    """Return the command and its options. Only that command's options are declared."""
    parser = _Parser(
        prog="bandwise",
        description="Kernel regression with the bandwidth that suits the target population.",
        epilog="Start with bandwise demo. bandwise COMMAND --help lists a command's options.",
    )
    parser.add_argument("--version", action="version", version=f"bandwise {__version__}")
    # For the commands that lack these options
    parser.set_defaults(plot=None, report=None, suffix="", writes_rows=False)
    parser.set_defaults(x=[], categorical=[], ordered=[], bandwidth=None)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, declare in COMMANDS.items():
        purpose, _, example = (declare.__doc__ or "").partition("\n")
        command = commands.add_parser(
            name,
            help=purpose,
            description=purpose,
            epilog=f"example:\n  {example.strip()}",
            formatter_class=RawDescriptionHelpFormatter,
        )
        if name in arguments[:1]:
            declare(command)
            _check_flags(arguments, command)
    if arguments and arguments[0] not in COMMANDS and not arguments[0].startswith("-"):
        raise make_name_error("command", arguments[0], COMMANDS)
    return parser.parse_args(arguments or ["--help"])


def _check_flags(arguments: Sequence[str], command: ArgumentParser) -> None:
    known = ["--help", *re.findall(r"--[a-z-]+", command.format_usage())]
    for argument in takewhile(lambda each: each != "--", arguments):
        flag = argument.partition("=")[0]
        if re.match("--[a-zA-Z]", flag) and flag not in known:
            raise make_name_error("option", flag, known)
