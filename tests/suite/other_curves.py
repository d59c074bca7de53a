"""More curves in the manner of `accuracy.py`: one set to develop on, and one held out."""

import numpy as np

DEVELOPMENT = {
    "line": lambda x: 1 + 0.8 * x,
    "bowl": lambda x: 3 * (x - 0.35) ** 2,
    "three waves": lambda x: 0.4 * np.cos(6 * np.pi * x + 1),
    "growth": lambda x: np.exp(3 * x) / 15,
    "two hills": lambda x: np.exp(-60 * (x - 0.3) ** 2) + 0.6 * np.exp(-200 * (x - 0.75) ** 2),
    "gompertz": lambda x: 1.2 * np.exp(-8 * np.exp(-7 * x)),
}
DEVELOPMENT_UNEVEN = {
    "kink": lambda x: 4 * np.maximum(x - 0.55, 0),
    "chirp": lambda x: 0.7 * np.sin(30 * x**3),
    "steps": lambda x: 0.8 * (x > 0.3) - 1.1 * (x > 0.7),
    "notch": lambda x: x - 1.5 * np.exp(-60 * np.abs(x - 0.65)),
}
HELD_OUT = {
    "cubic": lambda x: 6 * (x - 0.1) * (x - 0.55) * (x - 0.95),
    "wage profile": lambda x: 4 * x * np.exp(-2.5 * x),
    "season on a trend": lambda x: 0.6 * x + 0.3 * np.sin(5 * np.pi * x),
    "resonance": lambda x: 1 / (1 + 80 * (x - 0.45) ** 2),
    "arctangent": lambda x: 0.45 * np.arctan(14 * (x - 0.35)),
    "beats": lambda x: 0.4 * np.sin(3 * np.pi * x) + 0.2 * np.cos(7 * np.pi * x),
}
HELD_OUT_UNEVEN = {
    "sawtooth": lambda x: 1.2 * ((2.3 * x + 0.2) % 1),
    "two peaks": lambda x: sum(1.6 / (1 + (70 * (x - c)) ** 2) for c in (0.25, 0.8)),
    "ringing": lambda x: (x > 0.3) * 1.5 * np.exp(-8 * (x - 0.3)) * np.sin(55 * (x - 0.3)),
    "fold": lambda x: 1.5 * np.abs(np.sin(2.5 * np.pi * x**2)),
}
