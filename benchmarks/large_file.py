"""Time `culmen fit` and `culmen predict` on a large CSV, beside Polars and a pandas script.

    python benchmarks/large_file.py 20000000

Each is a whole process under `/usr/bin/time -v`, on the given rows and on a tenth of them. The
file takes 90 bytes a row in the temporary folder, and the output twice that.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

COLUMNS, CLASSES = 12, np.array(["adelie", "chinstrap", "gentoo"])

POLARS = "import polars; polars.read_csv('rows.csv')"
PANDAS_FIT = """
import pickle, pandas
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
rows = pandas.read_csv('rows.csv')
model = QuadraticDiscriminantAnalysis(solver='eigen').fit(rows.drop(columns='label'), rows['label'])
with open('peer.pickle', 'wb') as file:
    pickle.dump(model, file)
"""
PANDAS_PREDICT = """
import pickle, pandas
with open('peer.pickle', 'rb') as file:
    model = pickle.load(file)
rows = pandas.read_csv('rows.csv')
found = model.predict_proba(rows[model.feature_names_in_])
rows['likeliest'] = model.classes_[found.argmax(axis=1)]
rows[[f'p_{label}' for label in model.classes_]] = found
rows.to_csv('out.csv', index=False)
"""
FIT = ["-m", "culmen", "fit", "rows.csv", "--target", "label"]
JOBS = {
    "Polars parse": ["-c", POLARS],
    "pandas fit": ["-c", PANDAS_FIT],
    "pandas predict": ["-c", PANDAS_PREDICT],
    "fit quadratic": [*FIT, "--model", "quadratic", "-o", "quadratic.json"],
    "predict quadratic": ["-m", "culmen", "predict", "quadratic.json", "rows.csv", "-o", "out.csv"],
    "fit auto": [*FIT, "-o", "auto.json"],
    "predict auto": ["-m", "culmen", "predict", "auto.json", "rows.csv", "-o", "out.csv"],
}
PEERS = {"fit": ["Polars parse", "pandas fit"], "predict": ["pandas predict"]}


def make(path, rows):
    rng = np.random.default_rng(0)
    means = rng.normal(50, 1, (len(CLASSES), COLUMNS))
    mixing = np.eye(COLUMNS) + rng.normal(0, 0.3, (len(CLASSES), COLUMNS, COLUMNS))
    with path.open("wb") as file:
        for start in range(0, rows, 200_000):
            codes = rng.integers(len(CLASSES), size=min(200_000, rows - start))
            values = rng.normal(size=(len(codes), COLUMNS))
            for c in range(len(CLASSES)):
                values[codes == c] = values[codes == c] @ mixing[c] + means[c]
            frame = pl.DataFrame(values, [f"m{j}" for j in range(COLUMNS)])
            frame = frame.with_columns(label=pl.Series(CLASSES).gather(codes))
            frame.write_csv(file, include_header=not start, float_precision=3)


def measure(arguments, folder):
    """Seconds, and peak resident megabytes; NaN if the process failed."""
    (folder / "out.csv").unlink(missing_ok=True)
    start = time.perf_counter()
    command = ["/usr/bin/time", "-v", sys.executable, *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    seconds = time.perf_counter() - start
    if done.returncode:
        print(done.stderr.partition("\tCommand being timed")[0][-500:], file=sys.stderr)
        return np.nan, np.nan
    return seconds, int(re.search(r"Maximum resident set size.*: (\d+)", done.stderr)[1]) / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("rows", type=int)
    parser.add_argument("--skip", default="^$", help="a pattern of jobs to skip: 'pandas|auto'")
    options = parser.parse_args()
    jobs = {name: job for name, job in JOBS.items() if not re.search(options.skip, name)}
    ours = {name: job for name, job in jobs.items() if "culmen" in job}
    with tempfile.TemporaryDirectory() as name:
        folder, results = Path(name), []
        # The first round only lets Numba compile.
        for rows, chosen in [
            (min(options.rows, 500_000), ours),
            (options.rows // 10, ours),
            (options.rows, jobs),
        ]:
            make(folder / "rows.csv", rows)
            results.append({name: measure(job, folder) for name, job in chosen.items()})
        size = (folder / "rows.csv").stat().st_size
    _, tenth, whole = results
    print(f"{options.rows:,} rows by {COLUMNS} columns, {size / 1e6:,.0f} MB\n")
    print(f"{'job':18} {'seconds':>8} {'peak MB':>8} {'/ tenth':>8}  speed beside")
    for name, (seconds, peak) in whole.items():
        growth = f"{peak / tenth[name][1]:.2f}" if name in tenth else ""
        peers = [peer for peer in PEERS.get(name.split()[0], []) if peer in whole]
        ratios = ", ".join(f"{peer} {whole[peer][0] / seconds:.2f}x" for peer in peers)
        print(f"{name:18} {seconds:8.2f} {peak:8.0f} {growth:>8}  {ratios}")


if __name__ == "__main__":
    main()
