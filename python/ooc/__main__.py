"""The ooc-run command, which is the program beside this file."""

import os
import sys
from pathlib import Path


def main() -> None:
    os.execv(Path(__file__).with_name("ooc-run"), ["ooc-run", *sys.argv[1:]])


if __name__ == "__main__":
    main()
