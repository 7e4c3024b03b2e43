"""Functions that a library has lost, and whose successors take or give something else."""

from collections.abc import Mapping
from itertools import product
from typing import NamedTuple

from devport_codemods.age import helpers
from devport_codemods.helper import Helper


class Form(NamedTuple):
    """In `code`, `{x}` is an argument and `{a.b}` a full name."""

    code: str
    when: Mapping[str, object] = {}  # arguments that must be these constants
    field: str = ""  # if set, it gives only the first of the results, which had this name


class Function(NamedTuple):
    since: str
    signature: str
    forms: tuple[Form, ...] = ()
    helper: Helper | None = None  # for the calls that no form fits


def _always(since: str, signature: str, code: str) -> Function:
    return Function(since, signature, (Form(code),))


def _rfft_forms() -> tuple[Form, ...]:
    forms = []
    for rank, normalized, onesided in product((1, 2), (False, True), (False, True)):
        word = "r" * onesided + "fft" + "2" * (rank == 2)
        norm = ', norm="ortho"' * normalized
        when = {"signal_ndim": rank, "normalized": normalized, "onesided": onesided}
        forms.append(Form(f"{{torch.view_as_real}}({{torch.fft.{word}}}({{input}}{norm}))", when))
    return tuple(forms)


_SOLVE = (Form("{torch.linalg.solve}({A}, {input})", field="solution"),)
_EIGH = (
    Form('{torch.linalg.eigh}({input}, UPLO="U")', {"upper": True}),
    Form("{torch.linalg.eigh}({input})", {"upper": False}),
    Form('{torch.linalg.eigh}({input}, UPLO="U" if {upper} else "L")'),
)
_RANK = (
    Form("{torch.linalg.matrix_rank}({input})", {"tol": None, "symmetric": False}),
    Form("{torch.linalg.matrix_rank}({input}, tol={tol}, hermitian={symmetric})"),
)
_IMREAD = Function("SciPy 1.2", "", helper=helpers.IMREAD)

FUNCTIONS = {
    "cmp": Function("Python 3", "", helper=helpers.CMP),
    "inspect.getargspec": Function(
        "Python 3.11",
        "func",
        (Form("{inspect.getfullargspec}({func}).args", field="args"),),
        helpers.GETARGSPEC,
    ),
    "torch.gesv": Function("torch 1.2", "input, A", _SOLVE, helpers.SOLVE),
    "torch.solve": Function("torch 1.13", "input, A", _SOLVE, helpers.SOLVE),
    "torch.gels": Function("torch 1.3", "", helper=helpers.LSTSQ),
    "torch.lstsq": Function("torch 1.13", "", helper=helpers.LSTSQ),
    "torch.eig": Function("torch 1.13", "", helper=helpers.EIG),
    "torch.symeig": Function("torch 2.0", "input, eigenvectors=False, upper=True", _EIGH),
    "torch.matrix_rank": Function("torch 1.13", "input, tol=None, symmetric=False", _RANK),
    "torch.potrf": _always(
        "torch 1.2", "a, upper=True", "{torch.linalg.cholesky}({a}, upper={upper})"
    ),
    "torch.potri": _always(
        "torch 1.2", "u, upper=True", "{torch.cholesky_inverse}({u}, upper={upper})"
    ),
    "torch.potrs": _always(
        "torch 1.2", "b, u, upper=True", "{torch.cholesky_solve}({b}, {u}, upper={upper})"
    ),
    "torch.fft": Function("torch 1.8", "", helper=helpers.FFT),
    "torch.ifft": Function("torch 1.8", "", helper=helpers.IFFT),
    "torch.irfft": Function("torch 1.8", "", helper=helpers.IRFFT),
    "torch.rfft": Function(
        "torch 1.8",
        "input, signal_ndim, normalized=False, onesided=True",
        _rfft_forms(),
        helpers.RFFT,
    ),
    "torch.autograd.gradcheck.zero_gradients": Function(
        "torch 1.9", "", helper=helpers.ZERO_GRADIENTS
    ),
    "numpy.asscalar": _always("NumPy 1.23", "a", "{a}.item()"),
    "numpy.alen": _always("NumPy 1.23", "a", "{len}({numpy.atleast_1d}({a}))"),
    "numpy.rank": _always("NumPy 1.18", "a", "{numpy.ndim}({a})"),
    "numpy.msort": _always("NumPy 2.0", "a", "{numpy.sort}({a}, axis=0)"),
    "numpy.asfarray": _always("NumPy 2.0", "a, dtype=float", "{numpy.asarray}({a}, dtype={dtype})"),
    "numpy.in1d": Function(
        "NumPy 2.4",
        "ar1, ar2, assume_unique=False, invert=False",
        (
            Form("{numpy.isin}({ar1}, {ar2}).ravel()", {"invert": False}),
            Form("{numpy.isin}({ar1}, {ar2}, invert={invert}).ravel()"),
        ),
    ),
    "networkx.to_numpy_matrix": Function(
        "NetworkX 3.0",
        "G, nodelist=None",
        (
            Form("{numpy.asmatrix}({networkx.to_numpy_array}({G}))", {"nodelist": None}),
            Form("{numpy.asmatrix}({networkx.to_numpy_array}({G}, {nodelist}))"),
        ),
    ),
    "scipy.misc.imread": _IMREAD,
    "scipy.ndimage.imread": _IMREAD,
    "scipy.misc.imsave": Function("SciPy 1.2", "", helper=helpers.IMSAVE),
    "scipy.misc.imresize": Function("SciPy 1.3", "", helper=helpers.IMRESIZE),
    "sklearn.utils.linear_assignment_.linear_assignment": Function(
        "scikit-learn 0.23", "", helper=helpers.LINEAR_ASSIGNMENT
    ),
}
# Only as a function is it gone: the name is now a module's.
NOW_MODULES = {"torch.fft"}
# Tensors had these as methods too, and no other common class does.
DISTINCT_METHODS = {"symeig", "gesv", "gels", "potrf", "potri", "potrs"}
