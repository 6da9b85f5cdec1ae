"""Small tables to read, and ways to look at what was read."""

import pandas as pd

import gpubn


def column(cells, name="v", **options):
    return gpubn.Table(pd.DataFrame({name: list(cells)}), **options)


def column_file(cells):
    return "g\tv\n" + "".join(f"{at % 2}\t{cell}\n" for at, cell in enumerate(cells))


def cells(table):
    """None stands for a missing value."""
    frame = table.to_frame().astype(object)
    return frame.where(frame.notna(), None).to_dict("list")


def numbers(table, name="v"):
    return table.to_frame()[name].tolist()


def codes(table, name="v"):
    return table.to_frame()[name].cat.codes.tolist()


def says(table, *words):
    return any(all(word in note for word in words) for note in table.notes)


def kinds(table):
    return [note.kind for note in table.notes]
