"""With no command, check each function against NumPy, and print the speed-ups."""

import argparse
import sys


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m fastgrad", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="check on small arrays")
    about = "run a program as python would, with fastgrad behind its libraries' medians"
    usage = "python -m fastgrad run [--report] (script | -m module) [argument ...]"
    commands = parser.add_subparsers(dest="command")
    runner = commands.add_parser("run", help=about, description=about, usage=usage)
    runner.add_argument("--report", action="store_true", help="list the calls taken and left")
    runner.add_argument("-m", action="store_true", help="the program is a module")
    runner.add_argument("program", nargs=argparse.REMAINDER, help="and its arguments")
    given = parser.parse_args(argv)
    if given.command is None:
        from fastgrad._check import check

        return check(64 if given.quick else 2048)
    if not given.program:
        runner.error("expected a script, or -m and a module")
    from fastgrad._accelerate.command import run

    return run(given.program, given.m, given.report)


if __name__ == "__main__":
    sys.exit(main())
