"""Damage good files at random. Each must be read, or refused with a `DataError`.

Run as `python fuzz.py FOLDER ROUNDS [SEED]`, in a process of its own because it caps its memory.
"""

import gzip
import io
import random
import resource
import sys
import warnings
import zipfile
from pathlib import Path

import culmen
from culmen.files import source, writers
from culmen.files.chunk import Options
from culmen.files.training import Choices, Training

SPLINTERS = [
    *(bytes([byte]) for byte in b'",;\t\n\r \0.-?e\xff'),
    *(
        text.encode()
        for text in ['""', "\n\n", "NA", "1e999", "1.234", "sep=;\n", "\u2212", "\u0663"]
    ),
    b"9" * 400,
    b"," * 300,
]


def damaged(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 5, 20])):
        at = rng.randint(0, min(len(data), rng.choice([60, len(data)])))
        how = rng.random()
        if how < 0.65:
            data[at : at + rng.randint(0, 2)] = rng.choice(SPLINTERS)
        elif how < 0.8:
            del data[at : at + rng.randint(1, 40)]
        elif how < 0.95:
            data[at : at + 1] = rng.randbytes(1)
        else:
            del data[at:]
    return bytes(data)


def damaged_sheet(data, rng):
    out = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(out, "w") as new:
        for name in old.namelist():
            new.writestr(name, damaged(old.read(name), rng) if "sheet1" in name else old.read(name))
    return out.getvalue()


def main(folder, rounds, seed):
    birds = culmen.penguins().gather_every(25)
    good = {}
    for ending in ("csv", "xlsx", "parquet"):
        writers.write([birds], folder / f"good.{ending}")
        good[ending] = (folder / f"good.{ending}").read_bytes()
    european = good["csv"].replace(b",", b";").replace(b".", b",")
    quoted = birds.write_csv(quote_style="always").encode()
    makers = [
        *[lambda rng: damaged(rng.choice([good["csv"], european, quoted]), rng)] * 6,
        lambda rng: damaged(gzip.compress(good["csv"], mtime=0), rng),
        lambda rng: damaged(good["xlsx"], rng),
        lambda rng: damaged_sheet(good["xlsx"], rng),
        lambda rng: damaged(good["parquet"], rng),
    ]
    read = 0
    for number in range(seed, seed + rounds):
        rng = random.Random(number)
        path = folder / "case"
        path.write_bytes(rng.choice(makers)(rng))
        source.BLOCK_BYTES, source.SMALL_BYTES = rng.choice([(1 << 20, 1 << 20), (300, 0)])
        try:
            if rng.random() < 0.5:
                culmen.read(path)
            else:
                list(Training(source.Files([path], Options(), ["sex"]), Choices("sex")))
            read += 1
        except culmen.DataError:
            pass
        except BaseException as error:
            error.add_note(f"Seed {number}")
            raise
    print(read)


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30))
    warnings.simplefilter("ignore", culmen.DataWarning)
    main(Path(sys.argv[1]), int(sys.argv[2]), int((*sys.argv, 0)[3]))
