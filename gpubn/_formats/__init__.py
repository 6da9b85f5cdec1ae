"""Reading and writing networks and graphs; a file's suffix picks the format."""

from __future__ import annotations

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from gpubn._errors import GpubnError, warn
from gpubn._files import PathLike
from gpubn._formats.source import reading, suffix_of, write_text
from gpubn._graphs import Graph, as_dag, cpdag
from gpubn._graphs.lags import with_lags_as_text

if TYPE_CHECKING:
    from gpubn._network import Network
    from gpubn._network.dynamic import DynamicNetwork
    from gpubn._network.model import Model
    from gpubn._resampling import Bootstrap, Posterior

# Each suffix's module, which is imported only when a file needs it.
NETWORK_FORMATS = {
    ".bif": "bif",
    ".net": "net",
    ".xmlbif": "xmlbif",
    ".bifxml": "xmlbif",
    ".xml": "xmlbif",
    ".xdsl": "xdsl",
    ".json": "native",
}
# Each suffix's reader and writer in `graphs`.
GRAPH_FORMATS = {".dot": "text", ".gv": "text", ".graphml": "graphml", ".csv": "csv"}
# These are read, and not written.
_READ_NETWORKS = NETWORK_FORMATS | {".dne": "dne", ".dnet": "dne"}
_READ_GRAPHS = GRAPH_FORMATS | {".dagitty": "text", ".dag": "text", ".txt": "text"}


def load(
    path: PathLike, *, encoding: str = "utf-8"
) -> Network | DynamicNetwork | Bootstrap | Posterior:
    """Read a network. The suffix, which may be followed by `.gz`, names the format.

    These are BIF (`.bif`), Hugin NET (`.net`), XMLBIF (`.xmlbif`, `.bifxml`, `.xml`), GeNIe XDSL
    (`.xdsl`), Netica (`.dne`) and gpubn's own `.json`. An XML file that declares its encoding needs
    no `encoding`. Loading runs no code and expands no XML entity. A `.json` file that a
    `DynamicNetwork`, a `Bootstrap` or a `Posterior` saved gives one back.

    Raises:
        GpubnError: The file is unreadable, broken, or not a discrete Bayesian network. The
            message gives the line.

    >>> from gpubn._examples import FOLDER
    >>> load(FOLDER / "asia.bif")
    <Network: 8 variables, 8 edges>
    """
    from gpubn._formats.export import restored
    from gpubn._network import Network

    language = _language(path, _READ_NETWORKS, "read a network from")
    with reading(path, encoding) as content:
        if suffix_of(path) == ".json":
            return _of_json(content)
        return Network._from_model(restored(language.read(content), content))


def _of_json(content: bytes) -> Network | DynamicNetwork | Bootstrap | Posterior:
    from gpubn._formats import native
    from gpubn._network import Network

    document = native.parsed(content)
    kind = document.get("format") if isinstance(document, dict) else None
    if kind == native.SAMPLE_FORMAT:
        from gpubn._resampling.files import read

        return read(document)
    if kind != native.DYNAMIC_FORMAT:
        return Network._from_model(native.from_document(document))
    from gpubn._formats import dynamic
    from gpubn._network.dynamic import DynamicNetwork

    return DynamicNetwork(dynamic.read(document))


def save(model: Model, path: PathLike) -> None:
    from gpubn._formats.export import Export
    from gpubn._network.discretising import tabulated

    language = _language(path, NETWORK_FORMATS, "write a network to")
    if suffix_of(path) == ".json":
        write_text(language.write(model), path)
        return
    found = tabulated(model)
    export = Export(found.model, language.DIALECT)
    write_text(language.write(export.variables) + export.comments(), path)
    said = [f"The format holds only tables. {changes}"] if (changes := found.changes()) else []
    if seen := export.changes():
        said.append(f"Other programs will see {', and '.join(seen)}; gpubn restores those.")
    if said:
        warn(f"{path}: {' '.join(said)} A .json file holds the network as it is.")


def read_graph(path: PathLike, encoding: str = "utf-8") -> Graph:
    """The graph in a graph file, or whatever `load` finds in another."""
    from gpubn._formats.graphs import READERS

    kind = _format_of(path, _READ_GRAPHS | _READ_NETWORKS, "read a graph from")
    if suffix_of(path) in _READ_NETWORKS:
        return load(path, encoding=encoding)
    with reading(path, encoding) as content:
        return as_dag(READERS[kind](content))


def write_graph(graph: Graph, path: PathLike) -> None:
    """Write the graph alone, marking the edges whose direction the data cannot decide."""
    from gpubn._formats.graphs import WRITERS

    kind = _format_of(path, GRAPH_FORMATS, "write a graph to")
    dag, essential = (with_lags_as_text(x) for x in (as_dag(graph), cpdag(graph)))
    undecided = {
        (parent, child) for parent, child in dag.edges if essential.has_edge(child, parent)
    }
    write_text(WRITERS[kind](dag, undecided), path)


def _language(path: PathLike, formats: dict[str, str], action: str) -> ModuleType:
    return import_module(f"gpubn._formats.{_format_of(path, formats, action)}")


def _format_of(path: PathLike, formats: dict[str, str], action: str) -> str:
    if (suffix := suffix_of(path)) == ".neta":
        raise GpubnError(f"Cannot {action} {path}: it is Netica's binary format. Use .dne.")
    if suffix not in formats:
        raise GpubnError(
            f"Cannot {action} {path}: the suffix picks the format, and must be one of "
            f"{', '.join(formats)}, with or without .gz."
        )
    return formats[suffix]
