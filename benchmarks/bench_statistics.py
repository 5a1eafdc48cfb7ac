"""The statistics of a whole table."""

import numpy as np

from boards import table_5


def bench_table_5(benchmark, show):
    benchmark.group = "statistics"
    assessed = benchmark.pedantic(table_5(np.random.default_rng(0)).merge, rounds=3)
    tests = sum(len(cell.differences) for cell in assessed.cells)
    row = {"Work": f"{tests} differences", "Result": f"{benchmark.stats.stats.mean:.1f} s"}
    show("Statistics of Table 5", row)
