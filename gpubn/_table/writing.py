"""Writing a frame to a file in which text stays text."""

from typing import TYPE_CHECKING

from gpubn._files import PathLike, replacing

if TYPE_CHECKING:
    import pandas as pd


def frame_to_csv(frame: "pd.DataFrame", *, index: bool = False) -> str:
    return frame.to_csv(index=index, lineterminator="\n")


def write_frame(frame: "pd.DataFrame", path: PathLike, *, index: bool = False) -> None:
    with replacing(path) as draft:
        frame.to_csv(draft, index=index)
