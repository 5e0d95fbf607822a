import multiprocessing

import pytest

from places import place


# forkserver, which listens on a Unix socket, is the default from Python 3.14.
@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_in_a_pool(method):
    with multiprocessing.get_context(method).Pool(2) as pool:
        assert pool.map(place, [0, 1]) == ["42nd", "43rd"]
