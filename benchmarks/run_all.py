"""Run every benchmark, one after another."""

import subprocess
import sys
from pathlib import Path

if __name__ == "__main__":
    for script in sorted(Path(__file__).parent.glob("*.py")):
        if script.stem not in ("chart", "harness", "run_all") and "__main__" in script.read_text():
            print(f"\n# {script.name}", flush=True)
            subprocess.run([sys.executable, script], check=True)
