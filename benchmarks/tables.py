"""Markdown tables."""

from itertools import chain


def print_table(header, rows):
    for row in chain([header, ["---"] * len(header)], rows):  # Each appears when it is ready.
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()
