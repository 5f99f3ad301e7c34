"""Whole processes: imports, and the commands beside a pandas and scikit-learn script."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import head, row, seconds

import culmen

SCRIPT = """
import pickle, sys
import pandas as pd
birds = pd.read_csv("penguins.csv").dropna()
X = birds[["bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g"]]
if sys.argv[1] == "fit":
    from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
    from sklearn.model_selection import cross_val_score
    print(cross_val_score(QuadraticDiscriminantAnalysis(), X, birds["species"], cv=5).mean())
    with open("model.pickle", "wb") as file:
        pickle.dump(QuadraticDiscriminantAnalysis().fit(X, birds["species"]), file)
else:
    with open("model.pickle", "rb") as file:
        model = pickle.load(file)
    birds[model.classes_] = model.predict_proba(X)
    birds.to_csv(sys.stdout)
"""


def commands():
    command = [str(Path(sys.executable).with_name("culmen"))]
    python = [sys.executable, "-c"]
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(Path(culmen.__file__).with_name("data") / "penguins.csv", folder)

        def run(words, **env):
            subprocess.run(words, cwd=folder, env=os.environ | env, check=True, capture_output=True)

        fit = [*command, "fit", "penguins.csv", "--target", "species", "-o", "model.json"]
        predict = [*command, "predict", "model.json", "penguins.csv"]
        cases = [
            (
                "`import culmen`",
                [*python, "import culmen"],
                "importing NumPy",
                [*python, "import numpy"],
            ),
            ("`culmen --help`", [*command, "--help"], "importing NumPy", [*python, "import numpy"]),
            ("`culmen fit`, default model", fit, "script with 5 folds", [*python, SCRIPT, "fit"]),
            ("`culmen predict`", predict, "script", [*python, SCRIPT, "predict"]),
        ]
        head("On the penguins", "Seconds", "Beside", "Seconds", "Ours over theirs")
        for name, words, peer, peer_words in cases:
            run(words)
            ours, theirs = seconds(run, words, budget=3), seconds(run, peer_words, budget=3)
            row(name, f"{ours:.2f}", peer, f"{theirs:.2f}", f"**{ours / theirs:.2f}**")
        start = time.perf_counter()
        run([*command, "demo"], NUMBA_CACHE_DIR=str(Path(folder) / "cache"))
        row("first `culmen demo`, compiling", f"{time.perf_counter() - start:.1f}", "", "", "")
