import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets, which the repository does not hold."""
    folder = Path(os.environ.get("RCSIM_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        reason = f"the public data sets are not in {folder}; set RCSIM_DATA to their folder"
        if os.environ.get("RCSIM_REQUIRE_DATA"):
            pytest.fail(reason)
        pytest.skip(reason)
    return folder
