"""culmen beside scikit-learn, in one run, with results checked equal. The output is Markdown.

python benchmarks/speed.py [SECTION ...]
"""

import sys
import warnings

import interfaces
import numpy as np
import scaling
import startup
from timing import PAIRS, geometric_mean, head, ms, row, seconds, table

from culmen.kernels.threads import spans, spread

MAIN = [(2_000_000, 4, 3), (1_000_000, 32, 10), (100_000, 256, 10)]
OTHER = [
    (300, 4, 3),
    (5_000, 13, 2),
    (10_000_000, 1, 2),
    (10_000_000, 3, 4),
    (500_000, 17, 7),
    (300_000, 67, 2),
    (100_000, 9, 100),
    (50_000, 21, 1_000),
    (20_000, 1_000, 3),
]


def floor(X, classes=0):
    """The time to read the input, and write an output of `classes` columns, once on every core."""
    parts = [slice(*span) for span in spans(len(X), -(-len(X) // 16))]

    def touch():
        out = np.empty((len(X), classes))
        spread(lambda part: (X[part].view(np.int64).max(), out[part].fill(1.0)), parts)

    return seconds(touch, budget=0.1)


def compare(shapes):
    """Fit and predict_proba of the three fixed models."""
    columns = ["ms", "scikit-learn", "Ratio", "Floor"]
    head("Rows x columns x classes", "Model", "Fit ms", *columns[1:], "Score ms", *columns[1:])
    ratios = []
    for shape in shapes:
        X, y = table(*shape)
        floors = [ms(floor(X, k)) if X.size > 1e6 else "" for k in (0, shape[2])]
        for name, makers in PAIRS.items():
            models, cells = [make() for make in makers], []
            for method, arguments, least in [
                ("fit", (X, y), floors[0]),
                ("predict_proba", (X,), floors[1]),
            ]:
                ours, theirs = (seconds(getattr(model, method), *arguments) for model in models)
                ratios.append(theirs / ours)
                cells += [ms(ours), ms(theirs), f"**{theirs / ours:.1f}**", least]
            np.testing.assert_allclose(
                *(model.predict_proba(X[:2000]) for model in models), atol=1e-8
            )
            row(" x ".join(f"{size:,}" for size in shape), name, *cells)
    print(f"\nGeometric mean {geometric_mean(ratios):.1f}; weakest cell {min(ratios):.1f}.")


SECTIONS = {
    "main": lambda: compare(MAIN),
    "shapes": lambda: compare(OTHER),
    "onnx": interfaces.onnx,
    "inputs": interfaces.inputs,
    "variants": interfaces.variants,
    "pipelines": interfaces.pipelines,
    "commands": startup.commands,
    "scaling": scaling.growth,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for section in sys.argv[1:] or SECTIONS:
        print(f"\n## {section}\n")
        SECTIONS[section]()
