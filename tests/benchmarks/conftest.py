import pytest

from benchmarks.data import FOLDER, _origins, _store


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch):
    """Keep fetched files in the test's folder, and leave no real source to fetch."""
    monkeypatch.setenv("SCIKIT_LEARN_DATA", str(tmp_path / "home"))
    monkeypatch.setenv(FOLDER, "")
    monkeypatch.setattr(_origins.Wheel, "_download", lambda *_: pytest.fail("pip ran"))
    get = _origins._get

    def local_only(url):
        if not url.startswith(tmp_path.as_uri()):
            pytest.fail(f"{url} was asked for")
        return get(url)

    monkeypatch.setattr(_origins, "_get", local_only)


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """A function that puts a file at a local origin, and makes it that of a set."""

    def publish(name, path, content):
        site = tmp_path / "site"
        _origins.write(site / path, content)
        source = _store.SOURCES[name]._replace(
            origin=_origins.Site("a local site", site.as_uri())
        )
        monkeypatch.setitem(_store.SOURCES, name, source)
        return site / path

    return publish
