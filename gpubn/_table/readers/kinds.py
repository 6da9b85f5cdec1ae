"""Telling a file's kind from its first bytes, and naming the kinds that gpubn does not read."""

import re
from pathlib import PurePath

# So many bytes hold every signature below.
START_BYTES = 512

_READ = {
    "gzip": rb"\x1f\x8b",
    "bz2": rb"BZh[1-9](1AY&SY|\x17rE8P)",
    "xz": rb"\xfd7zXZ\x00",
    "zip": rb"PK(\x03\x04|\x05\x06)",
    "workbook": rb"\xd0\xcf\x11\xe0",
    "Parquet": rb"PAR1\x15",
    "Arrow": rb"ARROW1\x00",
    "Arrow stream": rb"(?s)\xff{4}...\x00.\x00{3}",
    "Stata": rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01[\x00\x01]",
    "SPSS": rb"\$FL[23]",
    "SAS": rb"\x00{12}\xc2\xea\x81\x60",
    "SAS transport": rb"HEADER RECORD\*{7}LIB",
}
_READ_BY_SUFFIX = {".parquet": "Parquet", ".por": "SPSS portable"}

_EXPORT = "Export the table as CSV or Parquet."
_UNPACK = "Unpack it first."
_LOAD = "Open it with gpubn.load."
_IN_PANDAS = "Load it with pandas.{}, and pass the frame."
_TEXT_START = rb"(\xef\xbb\xbf)?\s*"
_NOT_READ = [
    (
        "a JSON file",
        _TEXT_START + rb'(\[\s*)*\{\s*"[^"\n]*"\s*:|\[\s*\[',
        _IN_PANDAS.format("read_json"),
    ),
    (
        "a web page",
        _TEXT_START + rb"(?i:<(!doctype html|html|table)[\s>])",
        _IN_PANDAS.format("read_html"),
    ),
    ("an XML file", _TEXT_START + rb"(?i:<\?xml)|<(?!stata_dta)\w+( [^<>]*)?>\s*<\w", _EXPORT),
    ("a document", rb"\{\\rtf", _EXPORT),
    ("a network", rb"(\s|%[^\n]*\n)*net\s*\{", _LOAD),
    ("a Git LFS pointer", rb"version https://git-lfs", "Fetch the table with git lfs pull."),
    ("a PDF document", rb"%PDF-", _EXPORT),
    ("a SQLite database", rb"SQLite format 3\x00", _IN_PANDAS.format("read_sql")),
    ("a DuckDB database", rb".{8}DUCK.\x00", _EXPORT),
    ("an Access database", rb"\x00\x01\x00\x00Standard (Jet|ACE) DB", _EXPORT),
    (
        "an R data file",
        rb"RD[ABX][23]\n|[BX]\n\x00\x00\x00[\x02\x03]",
        "Save it with write.csv in R.",
    ),
    ("an HDF5 file", rb"\x89HDF", _IN_PANDAS.format("read_hdf")),
    ("a MATLAB file", rb"MATLAB \d\.\d MAT-file", _EXPORT),
    ("a NumPy file", rb"\x93NUMPY", "Load it with numpy.load, and pass the array."),
    (
        "a Python pickle",
        rb"\x80[\x02-\x05]",
        "Load it in Python if you trust it, and pass the frame.",
    ),
    ("an Avro file", rb"Obj\x01", _EXPORT),
    (
        "an ORC file",
        rb"ORC[\x00-\x08\x0b\x0e-\x1f]|ORC\n[\x00-\x1f]",
        _IN_PANDAS.format("read_orc"),
    ),
    ("a picture", rb"\x89PNG|\xff\xd8\xff|GIF8[79]a", _EXPORT),
    ("a Zstandard file", rb"\x28\xb5\x2f\xfd", _UNPACK),
    ("an LZ4 file", rb"\x04\x22\x4d\x18", _UNPACK),
    ("a 7-Zip archive", rb"7z\xbc\xaf", _UNPACK),
    ("a RAR archive", rb"Rar!\x1a", _UNPACK),
    ("a tar archive", rb".{257}ustar(  )?\x00", _UNPACK),
]
_NOT_READ_BY_SUFFIX = {
    **dict.fromkeys((".bif", ".xdsl", ".xmlbif", ".dne"), ("a network", _LOAD)),
    **dict.fromkeys((".yaml", ".yml"), ("a YAML file", _EXPORT)),
    **dict.fromkeys((".doc", ".docx", ".odt", ".pptx"), ("a document", _EXPORT)),
    ".numbers": ("an Apple Numbers file", _EXPORT),
    ".npz": ("a NumPy file", "Load it with numpy.load, and pass the array."),
    ".dbf": ("a dBase file", _EXPORT),
    ".sas7bcat": ("a SAS catalog of labels", "Name the .sas7bdat file beside it."),
}


def kind_of(start: bytes, name: str) -> str:
    """A key of `_READ`, a value of `_READ_BY_SUFFIX`, or "text"."""
    found = (kind for kind, signature in _READ.items() if re.match(signature, start))
    return next(found, _READ_BY_SUFFIX.get(PurePath(name).suffix.lower(), "text"))


def unread_kind(start: bytes, name: str) -> tuple[str, str] | None:
    """What the file is and what to do with it, if it is of a kind that gpubn does not read."""
    if found := _NOT_READ_BY_SUFFIX.get(PurePath(name).suffix.lower()):
        return found
    for kind, signature, advice in _NOT_READ:
        if re.match(signature, start, re.DOTALL):
            return kind, advice
    # Not even UTF-32 has so many NUL bytes in a row.
    is_binary = b"\0" * 7 in start and kind_of(start, name) == "text"
    return ("a binary file", _EXPORT) if is_binary else None
