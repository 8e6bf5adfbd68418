"""Check every proof against enumeration on many random awkward least-squares problems.

Run from the top of the repository: python -m benchmarks.proofs_stress [count [first seed]]
"""

import sys
from collections import Counter

from tests.diagnostics.proofs.awkward import draw
from tests.diagnostics.proofs.examine import examine


def main(count: int = 4000, first: int = 0) -> int:
    """Print a line for each false bound and a count of what was checked; give the number of failures."""
    tally, failures = Counter(), 0
    for seed in range(first, first + count):
        try:
            tally += examine(seed)
        except AssertionError as error:
            failures += 1
            print(f"seed {seed} ({', '.join(draw(seed).traits)}): {error}", flush=True)
    for name, checked in sorted(tally.items()):
        print(f"{name:30}{checked:8,}")
    print(f"{failures} failures in {count:,} problems")
    return failures


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])) > 0)
