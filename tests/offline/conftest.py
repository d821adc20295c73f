import pytest

from tacit.core import compilation


@pytest.fixture
def own_shelf(tmp_path_factory, monkeypatch):
    """An empty shelf for returns and envelopes. Compiled code is still cached where it was."""
    compilation.enable_cache()
    monkeypatch.setenv("XDG_CACHE_HOME", str(home := tmp_path_factory.mktemp("cache")))
    return home / "tacit" / "logs"
