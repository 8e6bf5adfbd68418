import subprocess
import sys

import pytest

import glmdiag as gd


def test_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)  # makes the import fail, installed or not
    with pytest.raises(ImportError, match=r"glmdiag\[torch\]"):
        gd.from_torch(object(), len, [1])


def test_importing_the_adapter_does_not_import_torch():
    code = "import sys, glmdiag.adapters.torch; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
