import random

import pytest

from tests.fuzz.targets import TARGETS, fuzz


@pytest.mark.parametrize("target", TARGETS)
def test_nothing_but_a_located_error_comes_out(target, mariadb):
    tried, accepted, findings = fuzz(target, mariadb, random.Random(1), lambda tried: tried < 2000)
    assert findings == {}
    assert 0.02 * tried < accepted < 0.98 * tried
