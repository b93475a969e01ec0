"""This script runs the suite from Python, and saves, loads and compares the results.

    python examples/from_python.py

docs/how-to/python.md describes the functions.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import tensorbench as tb

results = tb.run(
    "coeffWiseOp",
    plugins=[Path(__file__).with_name("backend.py")],
    backend=["mine", "numpy"],
    axes={"N": [640]},
    max_time=0.1,
)
results.raise_for_status()
print(results)
print(f"mine takes {results['mine'].ns_per_op:.0f} ns")

with TemporaryDirectory() as folder:
    results.save(f"{folder}/results.json")
    stored = tb.load(f"{folder}/results.json")

comparison = tb.compare(stored, baseline="numpy", threshold=10)
print(comparison)
print("passed:", comparison.passed)
