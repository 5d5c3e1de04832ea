from pathlib import Path

import numpy as np
import pytest

from fitmesh import InputError
from fitmesh.io.words import TEXT, Words, decimals_for


def words_of(text, **how):
    return Words(Path("sample"), text.encode(), **how)


def rows_of(words):
    return [words.row(row) for row in range(len(words.firsts))]


@pytest.mark.parametrize("form", ["{!r}", "{:.6f}", "{:.3E}", "{:+.18e}", "{:.0f}", "{:.25f}"])
def test_numbers_are_read_exactly_as_python_reads_them(form):
    random = np.random.default_rng(0)
    texts = [form.format(x) for x in (random.normal(size=3000) * 10.0 ** random.integers(-30, 30, 3000)).tolist()]
    texts += ["9007199254740993", "1e23", "4.9e-324", "1e-400", ".5", "5.", "-0", "0e999999999999999999999"]
    assert words_of(" ".join(texts)).numbers(slice(None)).tolist() == [float(text) for text in texts]


def test_other_spellings_of_numbers():
    words = words_of("1,5 −2,25e1 nan -inf 1.#QNAN -1.#IND00 -nan(ind) 1e999")
    values = words.numbers(slice(None))
    assert values[:2].tolist() == [1.5, -22.5] and not np.isfinite(values[2:]).any()
    assert (words_of("- . e5 1e 1e+ 1.2.3 1, 0x10 1_0 5mm --1").parse(slice(None))[1] == TEXT).all()


def test_mixed_decimal_marks_are_refused_with_their_line():
    with pytest.raises(InputError, match="line 3: '1,250' has a comma"):
        words_of("2.5\r\n\r1,250").numbers(slice(None))


@pytest.mark.parametrize("size", [1e-12, 1e-3, 1, 1e4, 1e13])
@pytest.mark.parametrize("offset", [0, 1e6])
def test_written_numbers_keep_ten_digits_of_the_shape(size, offset):
    points = size * (np.random.default_rng(1).normal(size=(200, 3)) + offset)
    text = words_of("7 " * points.size).replaced((np.arange(points.size), points, decimals_for(points)))
    assert np.abs(np.array(text.split(), float) - points.ravel()).max() <= 1e-9 * size


def test_only_changed_numbers_are_rewritten():
    words = words_of("a\t1.50  2.50 # 4\r\n3.50 4.50", statements=True)
    assert words.replaced((np.array([4, 1, 2, 3]), np.array([-1e-9, 1.5, -0.025, np.nan]), 6)) == (
        b"a\t1.50  -0.025 # 4\r\n3.50 0"
    )


def test_statements_continue_and_comments_do_not():
    assert rows_of(words_of("v 1 \\ \r\n2\\\n3 # C:\\\nf a\\b", statements=True)) == [
        ["v", "1", "2", "3"],
        ["f", "a\\b"],
    ]


def test_cells_lose_their_quotes_and_blank_rows_vanish():
    words = words_of(' "a;b" ; 1 ;;\n;;\n\n"";"say ""x"""', separator=";")
    assert rows_of(words) == [["a;b", "1", "", ""], ["", 'say ""x""']]
