"""Reading and writing networks and graphs; a file's suffix picks the format."""

from gpubn._files import PathLike
from gpubn._formats import bif
from gpubn._formats.source import reading
from gpubn._network import Network


def load(path: PathLike) -> Network:
    """Read a network from a BIF file, gzipped or not."""
    with reading(path) as content:
        return Network._from_model(bif.read(content))
