"""Forwards."""

from typing import Any

from gpubn._table.types.identifiers import identifier_note, looks_like_identifier

ALL_DIFFER = "every value differs, so it is an identifier"  # FORWARD
identifies_subjects = looks_like_identifier  # FORWARD


def identifies_rows(census: Any) -> str | None:  # FORWARD
    note = identifier_note(census)
    return note and note.partition("was left out: ")[2][:-1]
