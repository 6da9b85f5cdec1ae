import numpy as np
import pandas as pd
import pytest

import gpubn


@pytest.fixture
def put(tmp_path):
    def put(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return put


@pytest.fixture
def read(put):
    return lambda content, **options: gpubn.read_table(put(content), **options)


@pytest.fixture
def trial():
    """A column of each common kind, some with missing values."""
    random, size = np.random.default_rng(0), 240
    age = random.integers(20, 80, size)
    dose = (age / 10 + random.normal(size=size)).round(2)
    frame = pd.DataFrame(
        {
            "who": [f"Person{row}" for row in range(size)],
            "age": age,
            "dose": np.where(random.random(size) < 0.1, np.nan, dose),
            "arm": np.where(dose + random.normal(size=size) > 5, "a", "b"),
            "grade": random.choice([1, 2, 3, 99], size),
            "day": pd.date_range("2024-01-01", periods=size)[random.permutation(size)].astype(str),
            "n": random.integers(1, 4, size),
            "set": random.choice(["arm", "grade", "none"], size),
        }
    )
    return frame.assign(arm=frame["arm"].where(random.random(size) > 0.1))
