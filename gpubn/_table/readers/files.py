"""Opening a path: unpacking it, and handing it to the reader for its kind."""

import bz2
import gzip
import json
import lzma
import sys
import tempfile
import weakref
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import IO, Any

from gpubn._errors import GpubnError
from gpubn._names import listing
from gpubn._table.file_options import STANDARD_INPUT, Request
from gpubn._table.raw import RawTable
from gpubn._table.readers.kinds import START_BYTES, kind_of, unread_kind
from gpubn._table.readers.text import Text

_DECOMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {
    "gzip": gzip.open,
    "bz2": bz2.open,
    "xz": lzma.open,
}
_DAMAGE = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, gzip.BadGzipFile)
# An archive can be made to hold itself.
_MAX_LAYERS = 4
_COPY_BYTES = 1 << 20
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_DOCUMENT_SUFFIXES = (".md", ".pdf", ".doc", ".docx", ".html", ".names", ".json", ".xml")
_DOCUMENT_NAMES = ("readme", "license", "licence", "index", "codebook")


def read_file(name: str, request: Request) -> RawTable:
    # It may be opened again from another working directory.
    path = Path(name).expanduser().absolute()
    try:
        if name != STANDARD_INPUT and path.is_dir():
            from gpubn._table.readers.parquet import read_parquet_folder

            _check_options("a folder", request)
            return read_parquet_folder(path, request.source)
        with _opened(name) as (stream, is_on_disk):
            return _read(stream, path.name, path if is_on_disk else None, request)
    except _DAMAGE as error:
        raise GpubnError(f"The file {request.source} is damaged or cut short: {error}.") from error
    except OSError as error:
        raise GpubnError(f"Cannot read {request.source}: {error.strerror or error}.") from error


@contextmanager
def _opened(name: str) -> Iterator[tuple[IO[bytes], bool]]:
    """A stream that can seek, and whether it is the file itself and no copy of a pipe."""
    if name == STANDARD_INPUT:
        if not hasattr(sys.stdin, "buffer") or sys.stdin.isatty():
            raise GpubnError("'-' stands for standard input, but nothing is piped in. Name a file.")
        yield _copied(sys.stdin.buffer), False
        return
    with Path(name).expanduser().open("rb") as file:
        yield (file, True) if file.seekable() else (_copied(file), False)


def _copied(stream: IO[bytes]) -> IO[bytes]:
    """A temporary file, which goes when nothing reads from it any more."""
    file = tempfile.TemporaryFile(prefix="gpubn-")  # noqa: SIM115
    # Whoever owns the descriptor warns if it is not closed by hand.
    copy = open(file.fileno(), "r+b", closefd=False)  # noqa: SIM115
    weakref.finalize(copy, file.close)
    while chunk := stream.read(_COPY_BYTES):
        try:
            copy.write(chunk)
            copy.flush()
        except OSError as error:
            raise GpubnError(
                f"Cannot copy a piped or packed table to {tempfile.gettempdir()}: "
                f"{error.strerror}. Free some space there, or name another folder in TMPDIR."
            ) from error
    copy.seek(0)
    return copy


def _read(
    stream: IO[bytes], name: str, path: Path | None, request: Request, layer: int = 0
) -> RawTable:
    """`path` is where these very bytes lie on disk, if they do."""
    start = stream.read(START_BYTES)
    stream.seek(0)
    if layer > _MAX_LAYERS:
        raise GpubnError(f"{request.source} is packed more than {_MAX_LAYERS} times. Unpack it.")
    if unread := unread_kind(start, name):
        raise GpubnError(
            f"{request.source} is {unread[0]}, which gpubn does not read as a table. {unread[1]}"
        )
    kind = kind_of(start, name)
    if kind in _DECOMPRESSORS:
        with _DECOMPRESSORS[kind](stream) as inner:
            return _read(inner, Path(name).stem, None, request, layer + 1)
    if kind == "text":
        return _read_text(stream, start, name, request)
    # These formats are read out of order, which a decompressor can do only by starting again.
    stream = _copied(stream) if path is None else stream
    if kind == "zip":
        with zipfile.ZipFile(stream) as archive:
            if not _WORKBOOK_PARTS.intersection(archive.namelist()):
                return _read_member(archive, request, layer + 1)
        stream.seek(0)
    if kind in ("zip", "workbook"):
        from gpubn._table.readers.excel import read_excel

        return read_excel(stream, request)
    _check_options(f"a file of {kind}", request)
    if kind == "Parquet":
        from gpubn._table.readers.parquet import read_parquet

        return read_parquet(path or stream, request.source)
    if kind in ("Arrow", "Arrow stream"):
        from gpubn._table.readers.ipc import read_ipc

        return read_ipc(stream, path, request.source, is_stream=kind == "Arrow stream")
    from gpubn._table.readers.statistical import read_statistical

    return read_statistical(stream, kind, path, request)


def _read_text(stream: IO[bytes], start: bytes, name: str, request: Request) -> RawTable:
    from gpubn._table.readers.arff import is_arff, read_arff
    from gpubn._table.readers.delimited import read_delimited

    _check_options("text", request)
    reading = request.reading
    # The standard library's rule for JSON tells UTF-8, UTF-16 and UTF-32 by their first bytes.
    encoding = json.detect_encoding(start) if reading.encoding == "utf-8" else reading.encoding
    with closing(Text(stream, request.source, reading, encoding)) as text:
        return read_arff(text, request) if is_arff(text, name) else read_delimited(text, request)


def _read_member(archive: zipfile.ZipFile, request: Request, layer: int) -> RawTable:
    """The one file in a zip archive, apart from hidden files and documentation."""
    paths = {member: PurePosixPath(member) for member in archive.namelist() if member[-1:] != "/"}
    files = [member for member, path in paths.items() if not path.name.startswith(".")]
    tables = [member for member in files if not _is_document(paths[member])] or files
    if len(tables) != 1:
        found = f"several files: {listing(tables)}. Unpack the one to read" if tables else "no file"
        raise GpubnError(f"The zip archive {request.source} holds {found}.")
    try:
        member = archive.open(tables[0])
    except RuntimeError as error:  # It needs a password, or a method that Python lacks.
        raise GpubnError(f"Cannot unpack {request.source}: {error}. Unpack it first.") from error
    with member:
        inside = replace(request, source=f"{tables[0]} in {request.source}")
        return _read(member, paths[tables[0]].name, None, inside, layer)


def _is_document(path: PurePosixPath) -> bool:
    return path.suffix.lower() in _DOCUMENT_SUFFIXES or path.stem.lower() in _DOCUMENT_NAMES


def _check_options(kind: str, request: Request) -> None:
    """Refuse an option that would be ignored, unless it is an earlier table's."""
    reading, source = request.reading, request.source
    if request.inherited:
        return
    if reading.sheet is not None:
        raise GpubnError(f"sheet is for workbooks, and {source} is none. Leave it out.")
    if kind != "text" and (reading.skip_rows or reading.comment):
        raise GpubnError(
            f"skip_rows and comment are for text and workbooks, but {source} is {kind}."
        )
