"""NIST's nonlinear regressions: their models, their files and their certified answers."""

import re
from pathlib import Path

import numpy as np
from jax.numpy import arctan, cos, exp, pi, polyval, sin

import jaxreg


def saturation(b, x):
    return b[0] * (1 - exp(-b[1] * x))


def chwirut(b, x):
    return exp(-b[0] * x) / (b[1] + b[2] * x)


def decays(b, x):
    return b[::2] @ exp(-b[1::2] * x)


def peaks(b, x):
    return b[0] * exp(-b[1] * x) + b[2::3] @ exp(-(((x - b[3::3]) / b[4::3]) ** 2))


def rational(b, x):
    top = len(b) // 2 + 1
    return polyval(b[:top][::-1], x) / (1 + x * polyval(b[top:][::-1], x))


def cycles(b, x):
    waves = [(12, b[1], b[2]), b[3:6], b[6:9]]
    return b[0] + sum(c * cos(2 * pi * x / t) + s * sin(2 * pi * x / t) for t, c, s in waves)


MODELS = {
    "Bennett5": lambda b, x: b[0] * (b[1] + x) ** (-1 / b[2]),
    "BoxBOD": saturation,
    "Chwirut1": chwirut,
    "Chwirut2": chwirut,
    "DanWood": lambda b, x: b[0] * x ** b[1],
    "ENSO": cycles,
    "Eckerle4": lambda b, x: b[0] / b[1] * exp(-0.5 * ((x - b[2]) / b[1]) ** 2),
    **dict.fromkeys(["Gauss1", "Gauss2", "Gauss3"], peaks),
    **dict.fromkeys(["Hahn1", "Kirby2", "Thurber"], rational),
    **dict.fromkeys(["Lanczos1", "Lanczos2", "Lanczos3"], decays),
    "MGH09": lambda b, x: b[0] * (x**2 + x * b[1]) / (x**2 + x * b[2] + b[3]),
    "MGH10": lambda b, x: b[0] * exp(b[1] / (x + b[2])),
    "MGH17": lambda b, x: b[0] + b[1:3] @ exp(-x * b[3:]),
    "Misra1a": saturation,
    "Misra1b": lambda b, x: b[0] * (1 - (1 + b[1] * x / 2) ** -2),
    "Misra1c": lambda b, x: b[0] * (1 - (1 + 2 * b[1] * x) ** -0.5),
    "Misra1d": lambda b, x: b[0] * b[1] * x / (1 + b[1] * x),
    "Nelson": lambda b, x: b[0] - b[1] * x[0] * exp(-b[2] * x[1]),
    "Rat42": lambda b, x: b[0] / (1 + exp(b[1] - b[2] * x)),
    "Rat43": lambda b, x: b[0] / (1 + exp(b[1] - b[2] * x)) ** (1 / b[3]),
    "Roszman1": lambda b, x: b[0] - b[1] * x - arctan(b[2] / (x - b[3])) / pi,
}


def fits(data: Path, name: str, **options) -> list[tuple[jaxreg.Result, float]]:
    """The run from each start, and the correct digits of its worst parameter."""
    text = (data / "nist/nonlinear" / f"{name}.dat").read_text()
    *starts, certified, _ = np.loadtxt(re.findall(r"^\s*b\d+ = (.*)$", text, re.MULTILINE)).T
    table = np.loadtxt(text.rpartition("Data:")[2].splitlines()[1:])
    X, y = table[:, 1:].squeeze(), np.log(table[:, 0]) if name == "Nelson" else table[:, 0]
    problems = [
        jaxreg.Problem(jaxreg.losses.squared, X, y, model=MODELS[name], init=s) for s in starts
    ]
    results = [jaxreg.minimize(problem, **options) for problem in problems]
    return [(r, -np.log10(np.abs(r.params / certified - 1).max() + 1e-11)) for r in results]
