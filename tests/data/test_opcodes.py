import io
import pickle

import numpy as np
import pytest

from tacit.data.formats import pickles

STEPS = [(np.full(size, 0.5), size, 2.0**size, "r" * size, None) for size in range(300)]


@pytest.mark.parametrize("protocol", range(6))
def test_what_pickle_writes_is_orderly_until_it_is_cut(protocol):
    content = pickle.dumps([STEPS, np.zeros(10**4), 10**700], protocol)
    assert pickles.are_orderly(content)
    assert not any(pickles.are_orderly(content[:size]) for size in (0, 5, 999, 10**5, -1))


@pytest.mark.parametrize("numbering", [b"r\xff\xff\xff\x7f", b"p2000000000\n"])
def test_a_huge_number_is_left_to_the_unpickler_that_it_cannot_harm(numbering):
    content = b"\x80\x02K\x07" + numbering + b"."
    assert not pickles.are_orderly(content)
    assert pickles.load(io.BytesIO(content)) == 7


@pytest.mark.parametrize(
    ("size", "expected"), [(0, True), (1, False), (5, False), (6, True), (7, True), (8, False)]
)
def test_no_instruction_may_cross_a_frames_end(size, expected):
    content = b"\x80\x04\x95" + size.to_bytes(8, "little") + b"C\x04abcd."
    assert pickles.are_orderly(content) is expected
