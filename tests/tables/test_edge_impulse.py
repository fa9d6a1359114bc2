import json

import numpy as np
import pytest

from rcsim import read_table

SENSORS = [{"name": "accX", "units": "m/s2"}, {"name": "light", "units": "N/A"}]


@pytest.fixture
def sample(tmp_path):
    def write(encoding="utf-8", **changes):
        payload = {"device_type": "B", "interval_ms": 16, "sensors": SENSORS, "values": [[0.1, 2], [None, 4]]} | changes
        text = json.dumps({"protected": {"ver": "v1", "alg": "none"}, "signature": "0", "payload": payload})
        (path := tmp_path / "up-down.3r7.ingestion-5c.json").write_text(text, encoding)
        return path

    return write


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_values_units_interval_and_label(sample, encoding):
    frame = read_table(sample(encoding))
    assert np.array_equal(frame[["accX", "light"]], [[0.1, 2], [np.nan, 4]], equal_nan=True)
    assert frame["label"].tolist() == ["up-down"] * 2
    assert (frame.attrs["sample_interval"], frame.attrs["units"]) == (0.016, {"accX": "m/s2"})


def test_one_sensor_needs_no_rows(sample):
    assert read_table(sample(sensors=SENSORS[:1], values=[1, 2.5]))["accX"].tolist() == [1, 2.5]


@pytest.mark.parametrize(
    ("changes", "error"),
    [
        ({"values": [[1, 2], [3]]}, "2 sensors, but row 1 of its values has 1"),
        ({"values": [[1, "high"]]}, r"values\[0\]\[1\]"),
        ({"values": []}, r"payload\.values"),
        ({"interval_ms": -1}, "interval_ms"),
        ({"sensors": SENSORS[:1] * 2}, "several sensors named 'accX'"),
    ],
)
def test_a_fault_is_named(sample, changes, error):
    with pytest.raises(ValueError, match=error):
        read_table(sample(**changes))


@pytest.mark.parametrize("text", ["", '{"payload": {"interval_ms": 1', '[{"u": 1}]', "[" * 10**5], ids=len)
def test_other_json_is_refused(tmp_path, text):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(ValueError, match=r"a\.json is damaged, or is not in Edge Impulse's"):
        read_table(tmp_path / "a.json")
