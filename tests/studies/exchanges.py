"""What a compiled program passes between devices."""

import re

import numpy as np


def exchanged_bytes(program: str) -> int:
    results = re.findall(r"= (.*?) (?:all-\w+|collective-\w+|reduce-scatter)[\w-]*\(", program)
    shapes = re.findall(r"\[([\d,]*)\]", " ".join(results))
    return sum(8 * int(np.prod([int(n) for n in shape.split(",") if n])) for shape in shapes)
