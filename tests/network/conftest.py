import pytest


@pytest.fixture(params=[0, 256], ids=["unmerged", "merged"])
def any_tree(request, monkeypatch):
    """A network small enough for brute force would otherwise be merged into one or two cliques."""
    monkeypatch.setattr("gpubn._network.inference.junction_tree._MERGED_CELLS", request.param)
