from dataclasses import replace

import lightgbm
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nodecwr.learners.tree_program import ADD, LEAF, TreeProgram


def trained(seed, classes, leaves):
    """Return two forests and a table of ties and adjacent floats. Some columns have NaN in training, and all later."""
    random = np.random.default_rng(seed)
    x = random.integers(-3, 4, (600, 6)).astype(np.float32)
    x[:, 1::2] = np.nextafter(x[:, 1::2], x[:, 1::2] + random.integers(-1, 2, (600, 3)).astype(np.float32))
    x[np.abs(x) < 1e-30] = 0
    x[(random.random(x.shape) < 0.2) & ((np.arange(600) >= 300)[:, None] | (np.arange(6) < 3))] = np.nan
    goal = {"objective": "binary"} if classes == 2 else {"objective": "multiclass", "num_class": classes}
    settings = goal | {"num_leaves": leaves, "min_data_in_leaf": 1, "verbosity": -1, "num_threads": 1}
    return x, [lightgbm.train(settings, lightgbm.Dataset(x[:300], random.integers(classes, size=300)), 3) for _ in "ab"]


@given(seed=st.integers(0, 999), classes=st.integers(2, 4), leaves=st.sampled_from([2, 10, 200]))
def test_it_gives_the_mean_of_lightgbms_own_scores(seed, classes, leaves):
    x, boosters = trained(seed, classes, leaves)
    raw_scores = [booster.predict(x, raw_score=True, num_threads=1).reshape(600, -1) for booster in boosters]
    expected = np.mean(raw_scores, 0)
    program = TreeProgram.of([booster.dump_model() for booster in boosters])
    program.check(6, expected.shape[1])
    np.testing.assert_allclose(program.run(x, expected.shape[1]), expected, atol=1e-5)


def test_a_program_that_would_reach_outside_its_arrays_is_refused():
    sound = TreeProgram.of([trained(0, 3, 10)[1][0].dump_model()])
    for changes in [
        {"columns": sound.columns + 1},
        {"columns": sound.columns - 1},
        {"columns": np.where(sound.steps == ADD, np.int32(3), sound.columns)},
        {"steps": np.roll(sound.steps, -1)},
        {"steps": np.where(sound.steps == LEAF, sound.steps, np.int8(4))},
        {"values": sound.values[1:]},
        {"values": sound.values.astype(float)},
    ]:
        with pytest.raises(ValueError, match="do not suit"):
            replace(sound, **changes).check(6, 3)
