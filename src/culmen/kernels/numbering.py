"""Numbering the distinct rows of an array without sorting it: labels, levels and gap patterns."""

import numpy as np

from culmen.kernels.jit import kernel
from culmen.kernels.threads import spans, spread


@kernel
def _number(keys: np.ndarray, codes: np.ndarray, slots: np.ndarray, firsts: np.ndarray) -> int:
    """Number rows as first met, and note where. Return how many, or -1 if `firsts` is full."""
    words, found, mask = keys.shape[1], 0, np.uint64(len(slots) - 1)
    for row in range(len(keys)):
        mixed = np.uint64(keys[row, 0]) * np.uint64(0x9E3779B97F4A7C15)
        for word in range(1, words):
            mixed = (mixed ^ (mixed >> np.uint64(29))) + np.uint64(keys[row, word])
            mixed *= np.uint64(0x9E3779B97F4A7C15)
        slot = ((mixed >> np.uint64(52)) ^ (mixed >> np.uint64(32))) & mask
        while True:
            code = slots[slot, 1]
            if code == 0:
                if found == len(firsts):
                    return -1
                firsts[found] = row
                found += 1
                slots[slot, 0] = mixed
                slots[slot, 1] = code = np.uint64(found)
                break
            if slots[slot, 0] == mixed:
                # The hash of a single word is one to one.
                differs = False
                for word in range(1, words):
                    differs |= keys[row, word] != keys[firsts[code - np.uint64(1)], word]
                if not differs:
                    break
            slot = (slot + np.uint64(1)) & mask
        codes[row] = code - np.uint64(1)
    return found


@kernel
def renumber(codes: np.ndarray, table: np.ndarray) -> None:
    """Replace each code, in place, by its entry in `table`."""
    for row in range(len(codes)):
        codes[row] = table[np.uint32(codes[row])]


def _number_into(keys: np.ndarray, codes: np.ndarray) -> np.ndarray:
    room = 64
    while True:
        firsts = np.empty(room, np.int64)
        found = _number(keys, codes, np.zeros((8 * room, 2), np.uint64), firsts)
        if found >= 0:
            return firsts[:found]
        room *= 8


class Numbering:
    """The distinct rows of an array, by their bytes. `firsts` holds the place of one of each."""

    def __init__(self, array: np.ndarray, n_jobs: int | None = None) -> None:
        keys = _words(array)
        self._codes = codes = np.empty(len(keys), np.int32)
        self._n_jobs = n_jobs
        self._spans = spans(len(keys), 1 << 17)
        found = spread(
            lambda s: _number_into(keys[s[0] : s[1]], codes[s[0] : s[1]]) + s[0],
            self._spans,
            n_jobs,
        )
        candidates = np.concatenate(found) if found else np.empty(0, np.int64)
        merged = np.empty(len(candidates), np.int32)
        self.firsts: np.ndarray = candidates[_number_into(_words(keys[candidates]), merged)]
        self._merged = np.split(merged, np.cumsum([len(f) for f in found[:-1]], dtype=np.int64))

    def codes(self, table: np.ndarray | None = None) -> np.ndarray:
        """Each row's index into `firsts`, or the entry of `table` there. Call this once."""

        def finish(index: int) -> None:
            (start, stop), merged = self._spans[index], self._merged[index]
            renumber(self._codes[start:stop], merged if table is None else table[merged])

        spread(finish, range(len(self._spans)), self._n_jobs)
        return self._codes


def _words(array: np.ndarray) -> np.ndarray:
    """The bytes of each row as read-only unsigned words, the widest that fit."""
    array = np.ascontiguousarray(array)
    size = array.itemsize * (array.shape[1] if array.ndim == 2 else 1)
    word = 8 if size % 8 == 0 else 4 if size % 4 == 0 else 1
    keys = array.reshape(-1).view(f"u{word}").reshape(len(array), size // word)
    keys.flags.writeable = False
    return keys


@kernel
def _mixed(key: np.uint64) -> np.uint64:
    key = (key + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    key = (key ^ (key >> np.uint64(31))) * np.uint64(0xD6E8FEB86659FD93)
    return key ^ (key >> np.uint64(29))


@kernel
def add_fingerprints(rows: np.ndarray, terms: np.ndarray, out: np.ndarray) -> None:
    """Add a hash of each cell's rounded distance from a centre, by (centre, scale, salt)."""
    for row in range(len(rows)):
        for j in range(rows.shape[1]):
            distance = abs(rows[row, j] - terms[j, 0]) * terms[j, 1] + 1.4987
            key = np.uint64(distance if distance < 1e9 else 0.0) + (
                np.uint64(terms[j, 2]) << np.uint64(32)
            )
            out[row] += _mixed(key)


@kernel
def add_cell_hashes(rows: np.ndarray, terms: np.ndarray, out: np.ndarray) -> None:
    """Mix in where each cell lies in its column's range, by (low, high, 1 / range, salt).

    That is taken from both ends, to 7 digits, so that one wild cell does not make the rest alike.
    """
    place = np.empty(2, np.float32)
    bits = place.view(np.uint64)
    for row in range(len(rows)):
        start, total = out[row], np.uint64(0)
        for j in range(rows.shape[1]):
            cell = rows[row, j]
            place[0] = (cell - terms[j, 0]) * terms[j, 2] + 0.0 if cell == cell else -1.0
            place[1] = (terms[j, 1] - cell) * terms[j, 2] + 0.0 if cell == cell else -1.0
            total += _mixed(bits[0] ^ _mixed(np.uint64(terms[j, 3]) + (start << np.uint64(32))))
        out[row] = total
