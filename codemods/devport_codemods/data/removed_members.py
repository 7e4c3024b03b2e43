"""Methods and attributes that a class has lost.

An `owner` is the kind or the class of the object, or what made it. A run gives classes without
their modules. There is none if whatever has such a member today has its successor too.
"""

from devport_codemods.data.removal import Removal, by_name

TABLE, SERIES = r"(pandas\.)?DataFrame", r"(pandas\.)?Series"
PANDAS = f"{TABLE}|{SERIES}"
CIFAR = r"(torchvision\..*)?CIFAR100?"
CONCAT = "{pandas.concat}([{self}, %s], ignore_index={ignore_index})"
# What `as_matrix` gave could be written to, and a view of a table no longer can.
AS_MATRIX = "{self}%s.to_numpy(copy=True)"
MEMBERS = by_name(
    Removal("iteritems", "Python 3", "items"),
    Removal("iterkeys", "Python 3", "keys"),
    Removal("itervalues", "Python 3", "values"),
    Removal("has_key", "Python 3", "{key} in {self}", signature="self, key"),
    Removal("next", "Python 3 and torch 1.13", "{next}({self})", owner="iterator"),
    Removal("isAlive", "Python 3.9", "is_alive"),
    Removal("getchildren", "Python 3.9", "{list}({self})", owner=r"(xml\..*\.)?Element"),
    Removal("tostring", "NumPy 2.3", "tobytes", owner="array"),
    Removal(
        "ptp",
        "NumPy 2.0",
        "{numpy.ptp}({self}{rest})",
        owner="array",
        signature="self, axis=None, out=None, keepdims=False",
    ),
    Removal("A", "SciPy 1.14", "toarray()", owner=r"(scipy\.sparse\.)?[a-z]{3}_(matrix|array)"),
    Removal(
        "as_matrix",
        "pandas 1.0",
        AS_MATRIX % "",
        "pandas 0.24",
        owner=PANDAS,
        signature="self, columns=None",
    ),
    Removal("ix", "pandas 1.0", "loc", owner=PANDAS),
    Removal("applymap", "pandas 3.0", "map", "pandas 2.1", owner=TABLE),
    Removal(
        "append",
        "pandas 2.0",
        CONCAT % "{other}",
        owner=PANDAS,
        signature="self, other, ignore_index=False",
    ),
    Removal("train_data", "torchvision 0.2.2", "data", "torchvision 0.3", owner=CIFAR),
    Removal("test_data", "torchvision 0.2.2", "data", "torchvision 0.3", owner=CIFAR),
    Removal("train_labels", "torchvision 0.2.2", "targets", "torchvision 0.3", owner=CIFAR),
    Removal("test_labels", "torchvision 0.2.2", "targets", "torchvision 0.3", owner=CIFAR),
    Removal(
        "tostring_rgb",
        "Matplotlib 3.10",
        "{numpy.asarray}({self}.buffer_rgba())[..., :3].tobytes()",
        "Matplotlib 3.1",
    ),
    Removal(
        "get_feature_names",
        "scikit-learn 1.2",
        "{self}.get_feature_names_out().tolist()",
        "scikit-learn 1.0",
        owner=r"(sklearn\..*)?(Count|Tfidf|Dict)Vectorizer",
    ),
    Removal(
        "getsize",
        "Pillow 10",
        "{text_size}({self}.getbbox({text}{rest}))",
        "Pillow 9.2",
        owner=r"PIL\.ImageFont\.\w+|(FreeType|Image|Transposed)Font",
        signature="self, text, direction=None, features=None, language=None",
    ),
    Removal(
        "textsize",
        "Pillow 10",
        "{text_size}({self}.textbbox((0, 0), {text}{rest}))",
        "Pillow 9.2",
        owner=r"PIL\.ImageDraw\.\w+|ImageDraw",
        signature="self, text, font=None, spacing=4, direction=None, features=None, language=None",
    ),
)
# Common words, which are looked for only in files that name the library.
ONLY_WITH = {"append": ("pandas",), "A": ("scipy",), "ix": ("pandas",), "getsize": ("PIL",)}
