"""Whatever is written, an old file is lost only to a complete new one, and only if it may be."""

from pathlib import Path

import pytest

import gpubn
from gpubn import GpubnError
from gpubn._formats import write_graph
from gpubn._plotting import save_figure
from gpubn._table.writing import write_frame

WRITERS = {
    "n.json": lambda rows, path: gpubn.example().save(path),
    "n.bif.gz": lambda rows, path: gpubn.example().save(path),
    "g.dot": lambda rows, path: write_graph([("a", "b")], path),
    "s.jkl": lambda rows, path: gpubn.candidates(rows, max_parents=1).save(path),
    "t.csv": write_frame,
    "p.svg": lambda rows, path: save_figure(gpubn.plot([("a", "b")]), path),
    "e.html": lambda rows, path: gpubn.explore(gpubn.example(), path),
    "r.html": gpubn.report,
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_read_only_file_is_left_alone(tmp_path, asia, name):
    (path := tmp_path / name).write_text("kept")
    path.chmod(0o444)
    with pytest.raises(GpubnError, match="file is read-only"):
        WRITERS[name](asia.head(50), path)
    assert path.read_text() == "kept"


def test_a_file_is_replaced_only_by_a_complete_one(tmp_path, monkeypatch):
    (path := tmp_path / "n.bif").write_text("kept")

    def fill_the_disk(draft, content):
        draft.write_text("half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(GpubnError, match="No space left"):
        gpubn.example().save(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["kept"]
