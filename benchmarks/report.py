"""Takes the figures of docs/benchmarks.md again, and writes them into it.

A comment ``<!-- benchmarks.NAME ARGUMENTS -->`` there names the command whose output stands between
it and the next ``<!-- end -->``. Names choose among those commands, by how they begin.
"""

import re
import shlex
import subprocess
import sys

from benchmarks import chart
from benchmarks.harness import options

PAGE = chart.DOCS / "benchmarks.md"
FIGURES = re.compile(r"<!-- benchmarks\.(.+?) -->\n.*?<!-- end -->", re.DOTALL)


def main():
    arguments = options(__doc__)
    data = ["--data", arguments.data] if arguments.data else []
    for command in FIGURES.findall(PAGE.read_text()):
        if not command.startswith(tuple(arguments.names) or ""):
            continue
        print(command, flush=True)
        words = [sys.executable, "-m", *shlex.split(f"benchmarks.{command}"), *data]
        output = subprocess.check_output(words, text=True).strip()
        page = PAGE.read_text()  # each is written at once, since all take most of an hour
        old = next(found[0] for found in FIGURES.finditer(page) if found[1] == command)
        new = f"<!-- benchmarks.{command} -->\n\n{output}\n\n<!-- end -->"
        PAGE.write_text(page.replace(old, new))
    chart.main()


if __name__ == "__main__":
    main()
