import pytest

from tacit.core import compilation


@pytest.fixture
def own_cache(tmp_path_factory, monkeypatch):
    """An empty cache for returns and envelopes. Compiled code is still cached where it was."""
    compilation.enable_cache()
    monkeypatch.setenv("XDG_CACHE_HOME", str(home := tmp_path_factory.mktemp("cache")))
    return home / "tacit" / "logs"
