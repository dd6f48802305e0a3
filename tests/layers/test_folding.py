import pytest
import tensorflow as tf

from tfrec.layers.folding import units


def folded(text, limit=64):
    return [unit.decode() for unit in units(tf.constant([text]), limit).numpy()[0] if unit]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Red  SHOE\t\n", "red shoe"),
        ("ＮＩＫＥ　Ａｉｒ９０", "nike air 90"),
        ("Crème Bru\u0302le\u0301e", "creme brulee"),
        ("Straße Søren Łódź İzmir", "strasse soren lodz izmir"),
        ("ЧАЙНИК", "чаиник"),
        ("運動鞋 電腦", "运 动 鞋 电 脑"),
        ("nike跑鞋42码", "nike 跑 鞋 42 码"),
        ("ｶﾒﾗ すし", "カ メ ラ す し"),
        ("운동화", "운동화"),
        ("1/2 in. 3.5mm, 2x4", "1/2 in 3.5 mm 2 x 4"),
        ("½", "1/2"),
        ("L'Oréal™ t-shirt 😀ok", "loreal t shirt ok"),
        ("glass cactus gas", "glass cactus gas"),
        (b"caf\xff\xfe tea\xe4\xb8", "caf tea"),
        ("a\0b", "a b"),
        ("", ""),
        (" ?!. / ", ""),
    ],
)
def test_folding(text, expected):
    assert folded(text) == expected.split()


@pytest.mark.parametrize(
    "pair", ["shoe shoes", "box boxes", "dress dresses", "battery batteries", "hoodie hoodies", "tie ties", "men men's"]
)
def test_a_plural_meets_its_singular(pair):
    singular, plural = folded(pair)
    assert singular == plural


def test_a_voiced_kana_is_one_unit_however_it_is_written():
    composed, half_width, decomposed = map(folded, ("バッグ", "ﾊﾞｯｸﾞ", "ハ\u3099ック\u3099"))
    assert composed == half_width == decomposed
    assert len(composed) == 3
    assert len({*folded("ハバパ")}) == 3


def test_the_limit_counts_characters():
    assert folded("跑鞋 red shoe", limit=6) == ["跑", "鞋", "red"]


def test_rows_are_padded_and_never_narrower_than_one():
    assert units(tf.constant(["a b", "", "c"]), 9).numpy().tolist() == [[b"a", b"b"], [b"", b""], [b"c", b""]]
    assert units(tf.constant([""]), 9).shape == (1, 1)
    assert units(tf.constant([], tf.string), 9).shape == (0, 1)
