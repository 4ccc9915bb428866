"""Feed a reader damaged files: each must end in a result or a JawsegError, within limits of time and memory.

From the tests folder, on Linux: python -m fuzzing dicom --seconds 600
"""

import argparse
import faulthandler
import itertools
import resource
import signal
import sys
import time
import traceback
import warnings
from collections import Counter

from fuzzing.readers import FUZZERS, outcome

MEMORY_BYTES = 3 << 30
#: Of processor time, for each input. Code that does not return to Python is killed after three times as long.
SECONDS_EACH = 5


class TooSlow(BaseException):
    pass


def _too_slow(*_):
    raise TooSlow


def _limited(name, seed):
    """If the process is killed, the input stays in a temporary folder that is named after its seed."""
    resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + 3 * SECONDS_EACH, resource.RLIM_INFINITY))
    signal.setitimer(signal.ITIMER_PROF, SECONDS_EACH)
    try:
        return outcome(name, seed)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reader", choices=FUZZERS)
    parser.add_argument("--seconds", type=float, default=600, help="0 tries one input")
    parser.add_argument("--seed", type=int, default=0, help="of the first input")
    args = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    signal.signal(signal.SIGPROF, _too_slow)
    faulthandler.enable()
    warnings.simplefilter("error")
    outcomes, faults, start = Counter(), set(), time.monotonic()
    for seed in itertools.count(args.seed):
        try:
            outcomes[_limited(args.reader, seed)] += 1
        except (Exception, TooSlow) as error:
            outcomes["FAULT"] += 1
            frames = traceback.extract_tb(error.__traceback__)
            if (fault := (type(error), frames[-1].filename, frames[-1].lineno)) not in faults:
                faults.add(fault)
                print(f"Seed {seed}:", *traceback.format_exception(error, limit=-4, chain=False), flush=True)
        if time.monotonic() - start >= args.seconds:
            break
    seconds = f"{time.monotonic() - start:.0f} s ({time.process_time():.0f} s of processor time)"
    print(f"{args.reader}: {outcomes.total():,} inputs in {seconds}: {dict(outcomes.most_common())}")
    return bool(faults)


sys.exit(main())
