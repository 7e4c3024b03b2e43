"""Arguments that were renamed, removed or made stricter. Callees are matched by full name."""

from typing import NamedTuple


class Keyword(NamedTuple):
    callee: str  # a regular expression; a method's name follows a lone dot
    old: str
    new: str  # empty if it is gone
    since: str
    needs: str = ""  # the first release with the new keyword


class Required(NamedTuple):
    callee: str
    keyword: str
    position: int
    value: str  # what its default was
    since: str
    needs: str = ""


SCHEDULERS = r"torch\.optim\.lr_scheduler\.\w+"
GRIDS = r"torchvision\.utils\.(make_grid|save_image)"
WARPS = r"torchvision\.transforms\.(RandomRotation|RandomAffine|functional\.(rotate|affine))"

KEYWORDS = (
    Keyword(
        r"\.backward|torch\.autograd\.backward", "retain_variables", "retain_graph", "torch 0.4"
    ),
    Keyword(SCHEDULERS, "verbose", "", "torch 2.7"),
    Keyword(GRIDS, "range", "value_range", "torchvision 0.14", "torchvision 0.9"),
    Keyword(
        r"torchvision\.utils\.save_image", "filename", "fp", "torchvision 0.5", "torchvision 0.5"
    ),
    Keyword(WARPS, "resample", "interpolation", "torchvision 0.14", "torchvision 0.9"),
    Keyword(WARPS, "fillcolor", "fill", "torchvision 0.14", "torchvision 0.9"),
    Keyword(r"numpy\.histogram", "normed", "density", "NumPy 1.24"),
    Keyword(r"numpy\.histogram(2d|dd)", "normed", "density", "NumPy 1.24", "NumPy 1.15"),
    Keyword(r"numpy\.reshape", "newshape", "shape", "NumPy 2.4", "NumPy 2.1"),
    Keyword(
        r"numpy\.(nan)?(percentile|quantile)", "interpolation", "method", "NumPy 2.4", "NumPy 1.22"
    ),
    Keyword(r"json\.loads?", "encoding", "", "Python 3.9"),
    Keyword(r"sklearn\.cluster\.KMeans", "n_jobs", "", "scikit-learn 1.0"),
    Keyword(r"sklearn\.cluster\.KMeans", "precompute_distances", "", "scikit-learn 1.0"),
    Keyword(
        r"sklearn\.preprocessing\.OneHotEncoder",
        "sparse",
        "sparse_output",
        "scikit-learn 1.4",
        "scikit-learn 1.2",
    ),
    Keyword(
        r"sklearn\.cluster\.AgglomerativeClustering",
        "affinity",
        "metric",
        "scikit-learn 1.4",
        "scikit-learn 1.2",
    ),
    Keyword(
        r"sklearn\.manifold\.TSNE", "n_iter", "max_iter", "scikit-learn 1.7", "scikit-learn 1.5"
    ),
    Keyword(r"pandas\.read_excel", "sheetname", "sheet_name", "pandas 1.0", "pandas 0.21"),
    Keyword(r"\.to_csv", "line_terminator", "lineterminator", "pandas 2.0", "pandas 1.5"),
)
REQUIRED = (
    Required(r"torch\.(lin|log)space", "steps", 2, "100", "torch 1.11"),
    Required(r"yaml\.load(_all)?", "Loader", 1, "{yaml.FullLoader}", "PyYAML 6", "PyYAML 5.1"),
    # Their successors in `sklearn.model_selection` take five folds.
    Required(r"sklearn\.cross_validation\.cross_val_score", "cv", 4, "3", "scikit-learn 0.22"),
    Required(r"sklearn\.grid_search\.GridSearchCV", "cv", 7, "3", "scikit-learn 0.22"),
    Required(r"sklearn\.grid_search\.RandomizedSearchCV", "cv", 8, "3", "scikit-learn 0.22"),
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
SAMPLERS_NEED = "torch 2.1"  # the first in which it can be left out
