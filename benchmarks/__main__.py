"""Run the benchmarks, each in a process: `python -m benchmarks [speed | error | name ...]`."""

import subprocess
import sys

GROUPS = {
    "speed": (
        "peers",
        "interfaces",
        "variations",
        "jobs",
        "plugin",
        "several_speed",
        "startup",
        "streaming",
        "cluster",
    ),
    "error": (
        "accuracy",
        "several_accuracy",
        "real_data",
        "causal",
        "bands",
        "coverage",
        "published",
        "imputation",
        "quantiles",
        "sizer",
        "study",
    ),
}

for requested in sys.argv[1:] or GROUPS:
    for name in GROUPS.get(requested, [requested]):
        print(f"## {name}\n", flush=True)
        subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
