import random

import pytest

from fitmesh.io.text import as_utf8, decoded

TABLE = "name;x (µm);y;z\r\n{};1,5;2;3\r\n"


@pytest.mark.parametrize("word", ["Schädel", "€", "°", "ухо", "左耳", "−1.5", "😀"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_unicode_is_read_and_goes_back_to_the_same_bytes(word, encoding):
    for text in word, TABLE.format(word):
        data = f"\ufeff{text}".encode(encoding)
        utf8, found = as_utf8(data)
        assert utf8 == text.encode() and found.restored(utf8) == data
        assert decoded(text.encode()) == text


@pytest.mark.parametrize("word", ["Schädel", "crâne", "cœur", "“a” – 5 €", "®©™"])
def test_what_excel_saves_on_windows_is_read(word):
    assert decoded(TABLE.format(word).encode("cp1252")) == TABLE.format(word)


def test_any_bytes_go_back_unchanged():
    choose = random.Random(0)
    for head in b"", b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff", b"\0\0\xfe\xff", b"+/v8", b"# coding: utf-16\n":
        for size in [0, 1, 2, 3, 8, 50] * 20:
            utf8, found = as_utf8(data := head + choose.randbytes(size))
            assert found.restored(utf8) == data
