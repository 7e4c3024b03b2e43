"""Methods and attributes that a class has lost."""

from typing import NamedTuple


class Member(NamedTuple):
    since: str
    new: str  # its new name, or code for the whole call
    # A regular expression for the kind or the class of its object, or for what made the object.
    # A run gives classes without their modules. Empty if whatever has such a member today has
    # its successor too.
    owner: str = ""
    signature: str = "self"
    needs: str = ""  # the first release on which `new` runs


TABLE, SERIES = r"(pandas\.)?DataFrame", r"(pandas\.)?Series"
PANDAS = f"{TABLE}|{SERIES}"
CIFAR = r"(torchvision\..*)?CIFAR100?"
CONCAT = "{pandas.concat}([{self}, %s], ignore_index={ignore_index})"
# What `as_matrix` gave could be written to, and a view of a table no longer can.
AS_MATRIX = "{self}%s.to_numpy(copy=True)"
MEMBERS = {
    "iteritems": Member("Python 3", "items"),
    "iterkeys": Member("Python 3", "keys"),
    "itervalues": Member("Python 3", "values"),
    "has_key": Member("Python 3", "{key} in {self}", "", "self, key"),
    "next": Member("Python 3 and torch 1.13", "{next}({self})", "iterator"),
    "isAlive": Member("Python 3.9", "is_alive"),
    "getchildren": Member("Python 3.9", "{list}({self})", r"(xml\..*\.)?Element"),
    "tostring": Member("NumPy 2.3", "tobytes", "array"),
    "ptp": Member(
        "NumPy 2.0",
        "{numpy.ptp}({self}{rest})",
        "array",
        "self, axis=None, out=None, keepdims=False",
    ),
    "A": Member("SciPy 1.14", "toarray()", r"(scipy\.sparse\.)?[a-z]{3}_(matrix|array)"),
    "as_matrix": Member("pandas 1.0", AS_MATRIX % "", PANDAS, "self, columns=None", "pandas 0.24"),
    "ix": Member("pandas 1.0", "loc", PANDAS),
    "applymap": Member("pandas 3.0", "map", TABLE, needs="pandas 2.1"),
    "append": Member("pandas 2.0", CONCAT % "{other}", PANDAS, "self, other, ignore_index=False"),
    "train_data": Member("torchvision 0.2.2", "data", CIFAR, needs="torchvision 0.3"),
    "test_data": Member("torchvision 0.2.2", "data", CIFAR, needs="torchvision 0.3"),
    "train_labels": Member("torchvision 0.2.2", "targets", CIFAR, needs="torchvision 0.3"),
    "test_labels": Member("torchvision 0.2.2", "targets", CIFAR, needs="torchvision 0.3"),
    "tostring_rgb": Member(
        "Matplotlib 3.10",
        "{numpy.asarray}({self}.buffer_rgba())[..., :3].tobytes()",
        needs="Matplotlib 3.1",
    ),
    "get_feature_names": Member(
        "scikit-learn 1.2",
        "{self}.get_feature_names_out().tolist()",
        r"(sklearn\..*)?(Count|Tfidf|Dict)Vectorizer",
        needs="scikit-learn 1.0",
    ),
    "getsize": Member(
        "Pillow 10",
        "{text_size}({self}.getbbox({text}{rest}))",
        r"PIL\.ImageFont\.\w+|(FreeType|Image|Transposed)Font",
        "self, text, direction=None, features=None, language=None",
        "Pillow 9.2",
    ),
    "textsize": Member(
        "Pillow 10",
        "{text_size}({self}.textbbox((0, 0), {text}{rest}))",
        r"PIL\.ImageDraw\.\w+|ImageDraw",
        "self, text, font=None, spacing=4, direction=None, features=None, language=None",
        "Pillow 9.2",
    ),
}
# Common words, which are looked for only in files that name the library.
ONLY_WITH = {"append": ("pandas",), "A": ("scipy",), "ix": ("pandas",), "getsize": ("PIL",)}
