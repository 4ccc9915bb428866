"""Time segmenting with the shipped forest, or training at the paper's scale, as a whole command in a fresh process.

    python benchmarks/forest.py segment SCAN
    python benchmarks/forest.py train DATASET

The paper's scale is 30 scans of 400 cubed at 0.4 mm with two labels; docs/forests.md says how to simulate them.
Further arguments go to the command. Run it twice: the first run compiles the kernels. Linux and macOS.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

OPTIONS = {
    "segment": "--model forest --outputs labels",
    "train": "--method forest --preset paper --validation 0 --set forests=3 --set stop_early=false",
}

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("command", choices=OPTIONS)
parser.add_argument("source")
args, further = parser.parse_known_args()

with tempfile.TemporaryDirectory() as folder:
    arguments = [args.command, args.source, "-o", Path(folder, "out"), *OPTIONS[args.command].split(), *further]
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "jawseg", *arguments], check=True)
    wall_s = time.perf_counter() - started
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
peak_gb = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
print(f"{wall_s:.1f} s, {usage.ru_utime + usage.ru_stime:.1f} s of CPU, {peak_gb:.2f} GB at most")
