"""Speed, accuracy and coverage, measured beside the peers. Run `python -m benchmarks.NAME`."""
