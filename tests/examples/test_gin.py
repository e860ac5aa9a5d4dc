import runpy
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "gin_nci1.py"


@pytest.mark.parametrize("loader", ["ladle", "pyg"])
def test_a_gin_learns_nci1(real_data, loader):
    main = runpy.run_path(str(EXAMPLE))["main"]
    assert main([str(real_data / "tu" / "NCI1"), "--epochs", "4", "--loader", loader]) > 0.62
