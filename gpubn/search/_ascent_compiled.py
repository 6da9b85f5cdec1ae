"""`_ascent`, compiled. It is a module of its own so that the plain one needs no Numba."""

from gpubn._jit import also_compiled, kernel
from gpubn.search import _ascent

also_compiled(_ascent.toggle, _ascent._bound, _ascent._walk, _ascent._family_after, _ascent._flip)
ascend = kernel(_ascent.ascend)
