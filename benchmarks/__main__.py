"""`python -m benchmarks [NAME] [OPTIONS]`. A benchmark is any module here that has a `main()`."""

import importlib
import sys
from pathlib import Path

_DEFAULT = "speed"


def main() -> None:
    modules = Path(__file__).parent.glob("[a-z]*.py")
    names = sorted(path.stem for path in modules if "\ndef main(" in path.read_text())
    name = sys.argv.pop(1) if sys.argv[1:] and not sys.argv[1].startswith("-") else _DEFAULT
    if name not in names:
        sys.exit(f"There is no benchmark {name!r}. Choose from {', '.join(names)}.")
    sys.argv[0] = f"python -m benchmarks {name}"
    importlib.import_module(f"benchmarks.{name}").main()


main()
