"""Finds a job's lines by a 128-bit hash, at 20 bytes a line."""

import secrets

import polars as pl

from dropscore.collecting.values import OBJECT

# Polars hashes change between versions, so they are never stored, and the seeds may as well be secret.
_SEEDS = {"high": secrets.randbits(64), "low": secrets.randbits(64)}


def text_keys(texts: pl.Series) -> pl.DataFrame:
    return pl.DataFrame({name: texts.hash(seed) for name, seed in _SEEDS.items()})


def value_keys(canonical: pl.Series) -> pl.DataFrame:
    """Like text_keys, but an object's members count in any order."""
    keys = text_keys(canonical)
    objects = canonical.str.starts_with(OBJECT)
    if not objects.any():
        return keys
    members = canonical.str.strip_prefix(OBJECT).str.split(",")
    return keys.select(
        pl.when(objects)
        .then(members.list.eval(pl.element().hash(seed)).list.sum())
        .otherwise(name)
        .alias(name)
        for name, seed in _SEEDS.items()
    )


class Index:
    """Lines with equal keys lie side by side, and the place of the first is the `slot` of them all."""

    def __init__(self, keys: pl.DataFrame) -> None:
        """The keys are in the order of the lines."""
        self.lines = keys["high"].arg_sort()
        self._high = keys["high"].gather(self.lines)
        self._low = keys["low"].gather(self.lines)
        self._repeats = self._high.slice(1) == self._high.head(-1)
        self.has_repeats = self._repeats.any()

    def __len__(self) -> int:
        return len(self.lines)

    def find(self, keys: pl.DataFrame) -> pl.Series:
        """The slot of each key, or null."""
        # Searching in order keeps to the cache.
        order = keys["high"].arg_sort()
        places = self._high.search_sorted(keys["high"].gather(order)).clip(upper_bound=len(self) - 1)
        places = places.gather(order.arg_sort())
        found = (self._high.gather(places) == keys["high"]) & (self._low.gather(places) == keys["low"])
        return pl.select(slot=pl.when(found).then(places)).to_series()

    def spread(self, found: pl.DataFrame) -> pl.DataFrame:
        """Turn `slot` into `line`, repeating a row for every line that shares its key."""
        if self.has_repeats:
            ends = self._high.search_sorted(self._high.gather(found["slot"]), side="right")
            found = found.with_columns(
                slot=pl.int_ranges("slot", ends, dtype=pl.UInt32), low=self._low.gather(found["slot"])
            ).explode("slot")
            found = found.filter(self._low.gather(found["slot"]) == found["low"]).drop("low")
        return found.with_columns(slot=self.lines.gather(found["slot"])).rename({"slot": "line"})

    def repeated_lines(self) -> pl.Series:
        """In order, the lines that share their key with another."""
        places = self._repeats.arg_true()
        return self.lines.gather(pl.concat([places, places + 1])).unique().sort()
