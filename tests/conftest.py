import textwrap

import pytest
from hypothesis import settings

# The same examples in every run, and no deadline: no test is timed.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def plugin(tmp_path):
    """Write a plugin file that starts with the usual imports."""

    def write(source, name="mine.py"):
        path = tmp_path / name
        path.write_text("import numpy as np\nimport tensorbench as tb\n" + textwrap.dedent(source))
        return path

    return write
