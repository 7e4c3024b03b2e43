"""Functions that a library has lost, and whose successors take or give something else."""

import re
from collections.abc import Mapping
from itertools import product
from typing import NamedTuple

from devport_codemods.templates import upgrade_helpers
from devport_codemods.templates.helper import Helper


class Form(NamedTuple):
    """In `code`, `{x}` is an argument, `{rest}` the others that are given, `{a.b}` a full name."""

    code: str
    when: Mapping[str, object] = {}  # arguments that must be these constants, or match a pattern
    field: str = ""  # if set, it gives only the first of the results, which had this name


class Function(NamedTuple):
    since: str
    signature: str
    forms: tuple[Form, ...] = ()
    helper: Helper | None = None  # for the calls that no form fits
    needs: str = ""  # the first release on which the forms and the helper run


def _always(since: str, signature: str, code: str, needs: str = "") -> Function:
    return Function(since, signature, (Form(code),), needs=needs)


def _by_helper(since: str, helper: Helper, needs: str = "") -> Function:
    return Function(since, "", helper=helper, needs=needs)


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
_SPARSE = tuple(
    Form(
        f"{{scipy.sparse.{layout}_matrix}}({{networkx.to_scipy_sparse_array}}({{G}}{{rest}}))",
        {"format": layout},
    )
    for layout in ("csr", "csc", "coo", "lil", "dok")
)
_FLOATS = re.compile(r"(\w+\.)?(float(16|32|64|_)?|double|single)|'float(16|32|64)?'")
_IMREAD = _by_helper("SciPy 1.2", upgrade_helpers.IMREAD)
_LOADER_ITERATOR = _always("torch 1.2", "loader", "{iter}({loader})")

FUNCTIONS = {
    "cmp": _by_helper("Python 3", upgrade_helpers.CMP),
    "fractions.gcd": _by_helper("Python 3.9", upgrade_helpers.GCD),
    "inspect.getargspec": Function(
        "Python 3.11",
        "func",
        (Form("{inspect.getfullargspec}({func}).args", field="args"),),
        upgrade_helpers.GETARGSPEC,
    ),
    "torch.gesv": Function("torch 1.2", "input, A", _SOLVE, upgrade_helpers.SOLVE, "torch 1.11"),
    "torch.solve": Function("torch 1.13", "input, A", _SOLVE, upgrade_helpers.SOLVE, "torch 1.11"),
    "torch.gels": _by_helper("torch 1.3", upgrade_helpers.LSTSQ, "torch 1.9"),
    "torch.lstsq": _by_helper("torch 1.13", upgrade_helpers.LSTSQ, "torch 1.9"),
    "torch.eig": _by_helper("torch 1.13", upgrade_helpers.EIG, "torch 1.9"),
    "torch.btrisolve": _by_helper("torch 1.2", upgrade_helpers.BTRISOLVE, "torch 1.13"),
    "torch.symeig": Function(
        "torch 2.0", "input, eigenvectors=False, upper=True", _EIGH, needs="torch 1.8"
    ),
    "torch.matrix_rank": Function(
        "torch 1.13", "input, tol=None, symmetric=False", _RANK, needs="torch 1.8"
    ),
    "torch.potrf": _always(
        "torch 1.2", "a, upper=True", "{torch.linalg.cholesky}({a}, upper={upper})", "torch 1.10"
    ),
    "torch.potri": _always(
        "torch 1.2", "u, upper=True", "{torch.cholesky_inverse}({u}, upper={upper})", "torch 1.1"
    ),
    "torch.potrs": _always(
        "torch 1.2",
        "b, u, upper=True",
        "{torch.cholesky_solve}({b}, {u}, upper={upper})",
        "torch 1.1",
    ),
    "torch.fft": _by_helper("torch 1.8", upgrade_helpers.FFT, "torch 1.8"),
    "torch.ifft": _by_helper("torch 1.8", upgrade_helpers.IFFT, "torch 1.8"),
    "torch.irfft": _by_helper("torch 1.8", upgrade_helpers.IRFFT, "torch 1.8"),
    "torch.rfft": Function(
        "torch 1.8",
        "input, signal_ndim, normalized=False, onesided=True",
        _rfft_forms(),
        upgrade_helpers.RFFT,
        "torch 1.8",
    ),
    "torch.autograd.gradcheck.zero_gradients": _by_helper(
        "torch 1.9", upgrade_helpers.ZERO_GRADIENTS
    ),
    "torch.utils.data.dataloader._DataLoaderIter": _LOADER_ITERATOR,
    "torch.utils.data.dataloader.DataLoaderIter": _LOADER_ITERATOR,
    "numpy.asscalar": _always("NumPy 1.23", "a", "{a}.item()"),
    "numpy.alen": _always("NumPy 1.23", "a", "{len}({numpy.atleast_1d}({a}))"),
    "numpy.rank": _always("NumPy 1.18", "a", "{numpy.ndim}({a})"),
    "numpy.msort": _always("NumPy 2.0", "a", "{numpy.sort}({a}, axis=0)"),
    "numpy.asfarray": Function(
        "NumPy 2.0",
        "a, dtype=float",
        (Form("{numpy.asarray}({a}, dtype={dtype})", {"dtype": _FLOATS}),),
    ),
    "numpy.in1d": _always(
        "NumPy 2.4",
        "ar1, ar2, assume_unique=False, invert=False",
        "{numpy.isin}({ar1}, {ar2}{rest}).ravel()",
    ),
    "networkx.to_numpy_matrix": _always(
        "NetworkX 3.0",
        "G, nodelist=None, dtype=None, order=None, multigraph_weight=sum, weight='weight', "
        "nonedge=0.0",
        "{numpy.asmatrix}({networkx.to_numpy_array}({G}{rest}))",
    ),
    "networkx.adj_matrix": _always(
        "NetworkX 3.0",
        "G, nodelist=None, weight='weight'",
        "{scipy.sparse.csr_matrix}({networkx.adjacency_matrix}({G}{rest}))",
    ),
    "networkx.to_scipy_sparse_matrix": Function(
        "NetworkX 3.0",
        "G, nodelist=None, dtype=None, weight='weight', format='csr'",
        _SPARSE,
        needs="NetworkX 2.7",
    ),
    "scipy.integrate.simps": _by_helper("SciPy 1.14", upgrade_helpers.SIMPS),
    "scipy.misc.imread": _IMREAD,
    "scipy.ndimage.imread": _IMREAD,
    "scipy.misc.imsave": _by_helper("SciPy 1.2", upgrade_helpers.IMSAVE),
    "scipy.misc.imresize": _by_helper("SciPy 1.3", upgrade_helpers.IMRESIZE),
    "sklearn.utils.linear_assignment_.linear_assignment": _by_helper(
        "scikit-learn 0.23", upgrade_helpers.LINEAR_ASSIGNMENT
    ),
}
# From this release on the function did what its successor does, so a new name is enough.
SAME_AS_SUCCESSOR = {"scipy.integrate.simps": "SciPy 1.11"}
# Only as a function is it gone: the name is now a module's.
NOW_MODULES = {"torch.fft"}
# Tensors had these as methods too, and no other common class does.
DISTINCT_METHODS = {"symeig", "gesv", "gels", "potrf", "potri", "potrs", "btrisolve"}
