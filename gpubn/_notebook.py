"""How results and networks show themselves in a notebook."""


class Drawable:
    """Shows itself as the picture that `plot` gives."""

    def _repr_svg_(self) -> str | None:
        from gpubn._plotting import notebook_svg

        return notebook_svg(self)
