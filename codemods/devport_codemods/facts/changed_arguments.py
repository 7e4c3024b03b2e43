"""Arguments that were renamed, removed or made stricter. Callees are matched by full name."""

from typing import NamedTuple


class Keyword(NamedTuple):
    callee: str  # a regular expression; a method's name follows a lone dot
    old: str
    new: str  # empty if it is gone
    since: str


class Required(NamedTuple):
    callee: str
    keyword: str
    position: int
    value: str  # what its default was
    since: str


SCHEDULERS = r"torch\.optim\.lr_scheduler\.\w+"
GRIDS = r"torchvision\.utils\.(make_grid|save_image)"
WARPS = r"torchvision\.transforms\.(RandomRotation|RandomAffine|functional\.(rotate|affine))"

KEYWORDS = (
    Keyword(
        r"\.backward|torch\.autograd\.backward", "retain_variables", "retain_graph", "torch 0.4"
    ),
    Keyword(SCHEDULERS, "verbose", "", "torch 2.7"),
    Keyword(GRIDS, "range", "value_range", "torchvision 0.14"),
    Keyword(r"torchvision\.utils\.save_image", "filename", "fp", "torchvision 0.5"),
    Keyword(WARPS, "resample", "interpolation", "torchvision 0.14"),
    Keyword(WARPS, "fillcolor", "fill", "torchvision 0.14"),
    Keyword(r"numpy\.histogram(2d|dd)?", "normed", "density", "NumPy 1.24"),
    Keyword(r"numpy\.reshape", "newshape", "shape", "NumPy 2.4"),
    Keyword(r"numpy\.(nan)?(percentile|quantile)", "interpolation", "method", "NumPy 2.4"),
    Keyword(r"json\.loads?", "encoding", "", "Python 3.9"),
    Keyword(r"sklearn\.cluster\.KMeans", "n_jobs", "", "scikit-learn 1.0"),
    Keyword(r"sklearn\.cluster\.KMeans", "precompute_distances", "", "scikit-learn 1.0"),
    Keyword(
        r"sklearn\.preprocessing\.OneHotEncoder", "sparse", "sparse_output", "scikit-learn 1.4"
    ),
    Keyword(r"sklearn\.cluster\.AgglomerativeClustering", "affinity", "metric", "scikit-learn 1.4"),
    Keyword(r"sklearn\.manifold\.TSNE", "n_iter", "max_iter", "scikit-learn 1.7"),
    Keyword(r"pandas\.read_excel", "sheetname", "sheet_name", "pandas 1.0"),
    Keyword(r"\.to_csv", "line_terminator", "lineterminator", "pandas 2.0"),
)
REQUIRED = (
    Required(r"torch\.(lin|log)space", "steps", 2, "100", "torch 1.11"),
    Required(r"yaml\.load(_all)?", "Loader", 1, "{yaml.FullLoader}", "PyYAML 6"),
)
# These took 0 and 1 for False and True.
FLAGS = {
    "keepdim": r"\.\w+|torch\.\w+",
    "largest": r"(torch)?\.topk",
    "sorted": r"(torch)?\.topk",
    "descending": r"(torch)?\.(arg)?sort",
    "ceil_mode": r"torch\.nn\..*[pP]ool.*",
    "bias": r"torch\.nn\.(LSTM|GRU|RNN)",
    "batch_first": r"torch\.nn\.(LSTM|GRU|RNN)",
    "requires_grad": r"torch\.(nn\.Parameter|zeros|ones|randn?|empty|tensor)",
}
# Their `__init__` took the data set, and ignored it.
SAMPLERS = r"torch\.utils\.data\.(sampler\.)?Sampler"
