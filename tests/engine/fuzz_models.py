"""Load and use damaged model files. Run as a script: FOLDER COUNT [SEED].

It stops at the first file that ends in neither a result nor a `DataError`, and leaves it behind.
"""

import json
import random
import resource
import sys
import warnings
from pathlib import Path

import numpy as np

import culmen

ODD = [0, -1, 1, 2, 3, 0.5, 1e-320, 1e-300, 1e300, -1e308, 2**31, 2**63, 10**30, 10**400]
ODD += [None, True, "", "x0", "normal", "poisson", "linear", [], [[]], [0], [[1.0]], {}]


def places(node):
    for key in range(len(node)) if isinstance(node, list) else node:
        yield node, key
        if isinstance(node[key], list | dict):
            yield from places(node[key])


def damaged(text, rng):
    if rng.random() < 0.1:
        at = rng.randrange(len(text))
        return text[:at] + rng.choice([b"", rng.randbytes(1) + text[at + 1 :], b"[" * 5000])
    document = json.loads(text)
    for _ in range(rng.choice([1, 1, 2, 3])):
        every = list(places(document))
        # Most places are numbers in arrays; fields get the same share of attention.
        fields = [place for place in every if isinstance(place[0], dict)]
        (node, key), (other, its) = rng.choice(rng.choice([every, fields])), rng.choice(every)
        action = rng.randrange(6)
        if action == 0:
            del node[key]
        elif action == 1:
            node[key] = json.loads(json.dumps(other[its]))
        elif action == 2 and isinstance(node[key], list):
            node[key] = rng.choice([node[key] * 2, node[key][:1], node[key][::-1], [node[key]]])
        else:
            node[key] = json.loads(json.dumps(rng.choice(ODD)))
    return json.dumps(document).encode()


def use(estimator):
    schema = estimator.model_.schema
    rows = np.array([[1.0], [0.0], [1e6], [np.nan], [2.0]], object).repeat(len(schema.names), 1)
    rows[4, ::2] = np.nan
    for j, name in enumerate(schema.names):
        if schema.levels.get(name):
            rows[:3, j] = schema.levels[name][-1]
    found = estimator.predict_proba(rows)
    assert np.allclose(found.sum(axis=1), 1.0), found
    estimator.decide(rows)
    estimator.explain(rows[0])
    estimator.sample(3, 0)
    assert len(estimator.means_) == len(estimator.covariances_)
    if hasattr(estimator, "partial_fit"):
        estimator.partial_fit(rows, estimator.classes_[[0] * len(rows)]).predict(rows)


def main(folder, count, seed=0):
    resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30))
    warnings.simplefilter("ignore")
    rng, path, loaded = random.Random(int(seed)), Path(folder, "damaged"), 0
    texts = [own.read_bytes() for own in sorted(Path(folder).glob("*.json"))]
    for _ in range(int(count)):
        path.write_bytes(damaged(rng.choice(texts), rng))
        try:
            use(culmen.load(path))
            loaded += 1
        except culmen.DataError:
            pass
    print(loaded)


if __name__ == "__main__":
    main(*sys.argv[1:])
