"""Bilingual names, and the ways in which people write them differently."""

import string
from collections.abc import Sequence

import numpy as np
import polars as pl

TRADITIONAL = dict(
    zip(
        "篮闲连长裤夹机笔记电脑键盘壳锅壶饭马灯纳红发晒双钱垫帐钓鱼网绒针织纯蓝绿黄热卖邮经优质达钢铝铁装数码运动",
        "籃閒連長褲夾機筆記電腦鍵盤殼鍋壺飯馬燈納紅髮曬雙錢墊帳釣魚網絨針織純藍綠黃熱賣郵經優質達鋼鋁鐵裝數碼運動",
        strict=True,
    )
)
FULL_WIDTH = {character: chr(ord(character) + 0xFEE0) for character in string.ascii_letters + string.digits + "-"}
# Typing Chinese goes through its sound, so a slip gives a character that sounds the same.
HOMOPHONES = dict(zip("篮步闲连机克迪壶煲椅霜篷伽竿箱衣恤盘", "蓝布贤莲鸡客笛湖包以双蓬加干相依血潘", strict=True))


def pick(words: Sequence[str], index: np.ndarray) -> pl.Series:
    return pl.Series(words, dtype=pl.String).gather(index)


def say(names: Sequence[str], index: np.ndarray, chinese: np.ndarray | bool = False) -> pl.Series:
    """One half of each chosen "English/Chinese" name."""
    return pick([half for name in names for half in name.split("/")], 2 * index + chinese)


def only(words: pl.Series, where: np.ndarray) -> pl.Series:
    """Null elsewhere."""
    return pl.select(pl.when(pl.Series(where)).then(words)).to_series()


def either(where: np.ndarray, chosen: pl.Series, otherwise: pl.Series) -> pl.Series:
    return chosen.zip_with(pl.Series(where), otherwise)


def join(parts: list[pl.Series], spaced: np.ndarray) -> pl.Series:
    """Joins the parts that are not null, with or without spaces."""
    frame = pl.DataFrame({str(index): part for index, part in enumerate(parts)})
    loose, tight = (frame.select(pl.concat_str(pl.all(), separator=gap, ignore_nulls=True)) for gap in (" ", ""))
    return either(spaced, loose.to_series(), tight.to_series())


def respell(text: pl.Series, table: dict[str, str], where: np.ndarray) -> pl.Series:
    return either(where, text.str.replace_many(table), text)


def mistype(text: pl.Series, rng: np.random.Generator) -> pl.Series:
    """Drops, doubles, swaps or replaces one letter, never the first."""
    count = len(text)
    length = text.str.len_chars().to_numpy().astype(np.int64)
    at = 1 + (rng.random(count) * np.maximum(length - 2, 0)).astype(np.int64)
    frame = pl.DataFrame({"text": text, "at": at, "stray": pick(list("aeiosrtn"), rng.integers(8, size=count))})
    letters, place = pl.col("text").str, pl.col("at")
    this, following = letters.slice(place, 1), letters.slice(place + 1, 1)
    slip = pl.lit(pl.Series(rng.integers(4, size=count)))
    middle = (
        pl.when(slip == 0)
        .then(following)
        .when(slip == 1)
        .then(this + this + following)
        .when(slip == 2)
        .then(following + this)
        .otherwise(pl.col("stray") + following)
    )
    return frame.select(letters.slice(0, place) + middle + letters.slice(place + 2)).to_series()


def identifiers(prefix: str, index: np.ndarray) -> pl.Series:
    return prefix + pl.Series(index + 1).cast(pl.String)
