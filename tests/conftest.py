import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data():
    """The folder of real scans (it holds `validation`, `scans`, `anatomy` and `openkbp`)."""
    if not os.environ.get("JAWSEG_DATA"):
        pytest.skip("JAWSEG_DATA does not point to the real scans")
    return Path(os.environ["JAWSEG_DATA"])
