"""Print benchmark tables as Markdown.

Usage: python benchmarks/run.py [peers] [features] [routes] [libraries] [calls] [scale]
                                [shapes] [growth] [refits] [forecasters] [inference]
"""

import importlib
import os
import sys
import warnings

if __name__ == "__main__":
    # Both sides of every ratio get one thread. This must precede the import of NumPy.
    os.environ |= dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    warnings.simplefilter("ignore")
    for name in sys.argv[1:] or ["peers"]:
        module = importlib.import_module(name)
        print(f"\n| {' | '.join(module.HEADER)} |\n{'|---' * len(module.HEADER)}|")
        for cells in module.rows():
            print(f"| {' | '.join(cells)} |", flush=True)
