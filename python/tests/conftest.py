import subprocess
import textwrap
from pathlib import Path

import pytest

from ulpgate import _native

ROOT = Path(__file__).parents[2]
BUILD = _native.support_folder().parents[1]
needs_sim = pytest.mark.skipif(not (_native.support_folder() / "simulator.so").exists(), reason="built without sim")


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True, scope="session")
def own_triton_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRITON_CACHE_DIR", str(tmp_path_factory.mktemp("triton")))
        yield


def script(source, name="kernel.py"):
    Path(name).write_text(textwrap.dedent(source))
    return name


def shell(*words):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
