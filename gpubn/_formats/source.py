"""A file's bytes and text, and errors that say where in it the fault lies."""

import codecs
import gzip
import re
import unicodedata
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gpubn._errors import GpubnError
from gpubn._files import PathLike, replacing
from gpubn._memory import require_memory
from gpubn._parsing import FormatError

_BLOCK = 1 << 24
# Text, tokens and Python floats together, for each byte of a file.
_PARSING_COST = 20
_XML_ENCODING = re.compile(r"""\A(\s*<\?xml[^>]*?)\sencoding\s*=\s*["'][^"']*["']""", re.I)


@contextmanager
def reading(path: PathLike, encoding: str = "utf-8") -> Iterator[bytes]:
    """Yield the content of `path`, unzipped, and name the file in any error raised meanwhile.

    Content in another `encoding` is turned into UTF-8.
    """
    try:
        yield _as_utf8(_read_bytes(Path(path).expanduser()), encoding)
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise GpubnError(f"Cannot read {path}: {reason}.") from error
    except RecursionError:
        raise GpubnError(f"{path}: the content is nested too deeply to be a network.") from None
    except OverflowError:
        raise GpubnError(f"{path}: one of its numbers is too large.") from None
    except GpubnError as error:
        line = getattr(error, "line", None)
        raise GpubnError(f"{path}{f', line {line}' if line else ''}: {error}") from None


def _read_bytes(path: Path) -> bytes:
    blocks = []
    with gzip.open(path) if _is_zipped(path) else path.open("rb") as file:
        while block := file.read(_BLOCK):
            blocks.append(block)
            if len(blocks) > 1:
                n_bytes = len(blocks) * _BLOCK * _PARSING_COST
                require_memory(n_bytes, "Parsing this file", "Use a machine with more memory.")
    content = b"".join(blocks)
    if not content.strip():
        raise FormatError("the file is empty.")
    return content


def _as_utf8(content: bytes, encoding: str) -> bytes:
    try:
        if codecs.lookup(encoding).name == "utf-8":
            return content
        text = decode(content, encoding)
    except (LookupError, TypeError):
        raise GpubnError(f"unknown encoding {encoding!r}. Give one such as 'cp1252'.") from None
    return _XML_ENCODING.sub(r"\1", text).encode(errors="replace")


def decode(content: bytes, encoding: str = "utf-8") -> str:
    try:
        text = content.decode(encoding).removeprefix("\ufeff")
    except UnicodeError as error:
        raise FormatError(
            f"the text is not {encoding.upper()}. Save the file as UTF-8, or name its encoding, "
            "such as encoding='cp1252'. The command gpubn convert rewrites it as UTF-8.",
            content.count(b"\n", 0, getattr(error, "start", 0)) + 1,
        ) from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def composed(text: str) -> str:
    """Each accent as one character with its letter, which is how a table's file is read."""
    return unicodedata.normalize("NFC", text)


def write_text(text: str, path: PathLike) -> None:
    content = text.encode(errors="backslashreplace")
    with replacing(path) as draft:
        draft.write_bytes(gzip.compress(content, 6, mtime=0) if _is_zipped(draft) else content)


def suffix_of(path: PathLike) -> str:
    """The suffix that names the format: `.bif` for `Asia.BIF.gz`."""
    return Path(Path(path).name.lower().removesuffix(".gz")).suffix


def _is_zipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"
