import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "terraform" / "tests"
ENTRY_POINTS = sorted(path.parent.name for path in ROOT.glob("functions/*/main.py"))


def run_bundler(output, root=ROOT, config=EXAMPLES / "several.yaml"):
    command = [sys.executable, root / "functions" / "bundle.py", "--config", config, "--output", output]
    return subprocess.run(command, capture_output=True, text=True)


def build_bundles(output, root=ROOT):
    done = run_bundler(output, root)
    assert done.returncode == 0, done.stderr
    return output
