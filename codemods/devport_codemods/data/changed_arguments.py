"""Arguments that were renamed, removed or made stricter, and defaults that have changed.

An `owner` is the full name of what is called. A method's name follows a lone dot.
"""

from typing import NamedTuple

from devport_codemods.data.removal import Removal


class Default(NamedTuple):
    """This is the value that an argument had by default until a release."""

    owner: str
    keyword: str
    position: int | None
    old: str
    since: str
    needs: str = ""  # the first release on which it can be passed


SCHEDULERS = r"torch\.optim\.lr_scheduler\.\w+"
GRIDS = r"torchvision\.utils\.(make_grid|save_image)"
WARPS = r"torchvision\.transforms\.(RandomRotation|RandomAffine|functional\.(rotate|affine))"
KMEANS, CLUSTERING = r"sklearn\.cluster\.KMeans", r"sklearn\.cluster\.AgglomerativeClustering"
ENCODER, TSNE = r"sklearn\.preprocessing\.OneHotEncoder", r"sklearn\.manifold\.TSNE"
BACKWARD = r"\.backward|torch\.autograd\.backward"
SAVE_IMAGE = r"torchvision\.utils\.save_image"
QUANTILES = r"numpy\.(nan)?(percentile|quantile)"
FUNCTIONAL, FLOAT = r"torch\.nn\.functional\.", "{torch.float}"

KEYWORDS = (
    Removal("retain_variables", "torch 0.4", "retain_graph", owner=BACKWARD),
    Removal("verbose", "torch 2.7", owner=SCHEDULERS),
    Removal("range", "torchvision 0.14", "value_range", "torchvision 0.9", owner=GRIDS),
    Removal("filename", "torchvision 0.5", "fp", "torchvision 0.5", owner=SAVE_IMAGE),
    Removal("resample", "torchvision 0.14", "interpolation", "torchvision 0.9", owner=WARPS),
    Removal("fillcolor", "torchvision 0.14", "fill", "torchvision 0.9", owner=WARPS),
    Removal("normed", "NumPy 1.24", "density", owner=r"numpy\.histogram"),
    Removal("normed", "NumPy 1.24", "density", "NumPy 1.15", owner=r"numpy\.histogram(2d|dd)"),
    Removal("newshape", "NumPy 2.4", "shape", "NumPy 2.1", owner=r"numpy\.reshape"),
    Removal("interpolation", "NumPy 2.4", "method", "NumPy 1.22", owner=QUANTILES),
    Removal("encoding", "Python 3.9", owner=r"json\.loads?"),
    Removal("n_jobs", "scikit-learn 1.0", owner=KMEANS),
    Removal("precompute_distances", "scikit-learn 1.0", owner=KMEANS),
    Removal("sparse", "scikit-learn 1.4", "sparse_output", "scikit-learn 1.2", owner=ENCODER),
    Removal("affinity", "scikit-learn 1.4", "metric", "scikit-learn 1.2", owner=CLUSTERING),
    Removal("n_iter", "scikit-learn 1.7", "max_iter", "scikit-learn 1.5", owner=TSNE),
    Removal("sheetname", "pandas 1.0", "sheet_name", "pandas 0.21", owner=r"pandas\.read_excel"),
    Removal("line_terminator", "pandas 2.0", "lineterminator", "pandas 1.5", owner=r"\.to_csv"),
)
# With another default, these raise no error.
DEFAULTS = (
    Default(FUNCTIONAL + "grid_sample", "align_corners", 4, "True", "torch 1.3", "torch 1.3"),
    Default(FUNCTIONAL + "affine_grid", "align_corners", 2, "True", "torch 1.3", "torch 1.3"),
    Default(FUNCTIONAL + "upsample", "align_corners", 4, "True", "torch 0.4"),
    Default(r"torch\.nn\.Upsample", "align_corners", 3, "True", "torch 0.4"),
    Default(FUNCTIONAL + "dropout(2d|3d)?", "training", 2, "False", "torch 1.0"),
    Default(r"torch\.full", "dtype", None, FLOAT, "torch 1.7"),
    Default(r"torch\.arange", "dtype", None, FLOAT, "torch 0.4.1"),
)
REQUIRED = (
    Default(r"torch\.(lin|log)space", "steps", 2, "100", "torch 1.11"),
    Default(r"yaml\.load(_all)?", "Loader", 1, "{yaml.FullLoader}", "PyYAML 6", "PyYAML 5.1"),
    # Their successors in `sklearn.model_selection` take five folds.
    Default(r"sklearn\.cross_validation\.cross_val_score", "cv", 4, "3", "scikit-learn 0.22"),
    Default(r"sklearn\.grid_search\.GridSearchCV", "cv", 7, "3", "scikit-learn 0.22"),
    Default(r"sklearn\.grid_search\.RandomizedSearchCV", "cv", 8, "3", "scikit-learn 0.22"),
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
