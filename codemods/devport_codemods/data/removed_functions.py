"""Functions that a library has lost, and whose successors take or give something else."""

import re
from collections.abc import Iterator
from itertools import product

from devport_codemods.data.removal import Removal, by_name


def _rfft_cases() -> Iterator[tuple[str, dict[str, object]]]:
    for rank, normalized, onesided in product((1, 2), (False, True), (False, True)):
        word = "r" * onesided + "fft" + "2" * (rank == 2)
        norm = ', norm="ortho"' * normalized
        code = f"{{torch.view_as_real}}({{torch.fft.{word}}}({{input}}{norm}))"
        yield code, {"signal_ndim": rank, "normalized": normalized, "onesided": onesided}


SOLVE = Removal(
    "torch.solve",
    "torch 1.13",
    "{torch.linalg.solve}({A}, {input})",
    "torch 1.11",
    signature="input, A",
    field="solution",
    helper="solve",
)
LOADERS = "torch.utils.data.dataloader"
SPARSE = "{scipy.sparse.%s_matrix}({networkx.to_scipy_sparse_array}({G}{rest}))"
FLOATS = re.compile(r"(\w+\.)?(float(16|32|64|_)?|double|single)|'float(16|32|64)?'")

FUNCTIONS = by_name(
    Removal("cmp", "Python 3", helper="cmp"),
    Removal("fractions.gcd", "Python 3.9", helper="gcd"),
    Removal(
        "inspect.getargspec",
        "Python 3.11",
        "{inspect.getfullargspec}({func}).args",
        signature="func",
        field="args",
        helper="getargspec",
    ),
    SOLVE._replace(old="torch.gesv", since="torch 1.2"),
    SOLVE,
    Removal("torch.gels", "torch 1.3", needs="torch 1.9", helper="lstsq"),
    Removal("torch.lstsq", "torch 1.13", needs="torch 1.9", helper="lstsq"),
    Removal("torch.eig", "torch 1.13", needs="torch 1.9", helper="eig"),
    Removal("torch.btrisolve", "torch 1.2", needs="torch 1.13", helper="btrisolve"),
    Removal(
        "torch.symeig",
        "torch 2.0",
        '{torch.linalg.eigh}({input}, UPLO="U" if {upper} else "L")',
        "torch 1.8",
        signature="input, eigenvectors=False, upper=True",
        cases={
            '{torch.linalg.eigh}({input}, UPLO="U")': {"upper": True},
            "{torch.linalg.eigh}({input})": {"upper": False},
        },
    ),
    Removal(
        "torch.matrix_rank",
        "torch 1.13",
        "{torch.linalg.matrix_rank}({input}, tol={tol}, hermitian={symmetric})",
        "torch 1.8",
        signature="input, tol=None, symmetric=False",
        cases={"{torch.linalg.matrix_rank}({input})": {"tol": None, "symmetric": False}},
    ),
    Removal(
        "torch.potrf",
        "torch 1.2",
        "{torch.linalg.cholesky}({a}, upper={upper})",
        "torch 1.10",
        signature="a, upper=True",
    ),
    Removal(
        "torch.potri",
        "torch 1.2",
        "{torch.cholesky_inverse}({u}, upper={upper})",
        "torch 1.1",
        signature="u, upper=True",
    ),
    Removal(
        "torch.potrs",
        "torch 1.2",
        "{torch.cholesky_solve}({b}, {u}, upper={upper})",
        "torch 1.1",
        signature="b, u, upper=True",
    ),
    Removal("torch.fft", "torch 1.8", needs="torch 1.8", helper="fft"),
    Removal("torch.ifft", "torch 1.8", needs="torch 1.8", helper="ifft"),
    Removal("torch.irfft", "torch 1.8", needs="torch 1.8", helper="irfft"),
    Removal(
        "torch.rfft",
        "torch 1.8",
        needs="torch 1.8",
        signature="input, signal_ndim, normalized=False, onesided=True",
        cases=dict(_rfft_cases()),
        helper="rfft",
    ),
    Removal("torch.autograd.gradcheck.zero_gradients", "torch 1.9", helper="zero_gradients"),
    Removal(f"{LOADERS}._DataLoaderIter", "torch 1.2", "{iter}({loader})", signature="loader"),
    Removal(f"{LOADERS}.DataLoaderIter", "torch 1.2", "{iter}({loader})", signature="loader"),
    Removal("numpy.asscalar", "NumPy 1.23", "{a}.item()", signature="a"),
    Removal("numpy.alen", "NumPy 1.23", "{len}({numpy.atleast_1d}({a}))", signature="a"),
    Removal("numpy.rank", "NumPy 1.18", "{numpy.ndim}({a})", signature="a"),
    Removal("numpy.msort", "NumPy 2.0", "{numpy.sort}({a}, axis=0)", signature="a"),
    Removal(
        "numpy.asfarray",
        "NumPy 2.0",
        signature="a, dtype=float",
        cases={"{numpy.asarray}({a}, dtype={dtype})": {"dtype": FLOATS}},
    ),
    Removal(
        "numpy.in1d",
        "NumPy 2.4",
        "{numpy.isin}({ar1}, {ar2}{rest}).ravel()",
        signature="ar1, ar2, assume_unique=False, invert=False",
    ),
    Removal(
        "networkx.to_numpy_matrix",
        "NetworkX 3.0",
        "{numpy.asmatrix}({networkx.to_numpy_array}({G}{rest}))",
        signature="G, nodelist=None, dtype=None, order=None, multigraph_weight=sum, "
        "weight='weight', nonedge=0.0",
    ),
    Removal(
        "networkx.adj_matrix",
        "NetworkX 3.0",
        "{scipy.sparse.csr_matrix}({networkx.adjacency_matrix}({G}{rest}))",
        signature="G, nodelist=None, weight='weight'",
    ),
    Removal(
        "networkx.to_scipy_sparse_matrix",
        "NetworkX 3.0",
        needs="NetworkX 2.7",
        signature="G, nodelist=None, dtype=None, weight='weight', format='csr'",
        cases={SPARSE % name: {"format": name} for name in ("csr", "csc", "coo", "lil", "dok")},
    ),
    Removal("scipy.integrate.simps", "SciPy 1.14", helper="simps"),
    Removal("scipy.misc.imread", "SciPy 1.2", helper="imread"),
    Removal("scipy.ndimage.imread", "SciPy 1.2", helper="imread"),
    Removal("scipy.misc.imsave", "SciPy 1.2", helper="imsave"),
    Removal("scipy.misc.imresize", "SciPy 1.3", helper="imresize"),
    Removal(
        "sklearn.utils.linear_assignment_.linear_assignment",
        "scikit-learn 0.23",
        helper="linear_assignment",
    ),
)
# From this release on the function did what its successor does, so a new name is enough.
SAME_AS_SUCCESSOR = {"scipy.integrate.simps": "SciPy 1.11"}
# Only as a function is it gone: the name is now a module's.
NOW_MODULES = {"torch.fft"}
# Tensors had these as methods too, and no other common class does.
DISTINCT_METHODS = {"symeig", "gesv", "gels", "potrf", "potri", "potrs", "btrisolve"}
