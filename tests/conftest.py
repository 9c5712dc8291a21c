import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared():
    """Real samples and reference outputs. They are other people's, so they are not in the tree."""
    if not os.environ.get("DCJAX_TEST_DATA"):
        pytest.skip("DCJAX_TEST_DATA is not set")
    return Path(os.environ["DCJAX_TEST_DATA"]).resolve()
