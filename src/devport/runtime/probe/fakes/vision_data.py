"""Folders of images, and torchvision's data sets."""

import functools
import inspect
import os
import re

from .. import journal, settings
from ..type_names import Any
from . import content

TRAINING_SIZE, OTHER_SIZE, PICTURES = 2048, 64, 32
HELD_OUT = re.compile(r"(?i)(val(id|idation)?|test)\W*$")
# By class: the shape of an item of `data`, the number of labels, and the attribute that has them.
IN_ARRAYS = {
    "MNIST": ((28, 28), 10, "targets"),
    "CIFAR10": ((32, 32, 3), 10, "targets"),
    "CIFAR100": ((32, 32, 3), 100, "targets"),
    "USPS": ((16, 16), 10, "targets"),
    "SVHN": ((3, 32, 32), 10, "labels"),
    "STL10": ((3, 96, 96), 10, "labels"),
}
# Those whose item is a picture and a label.
IN_FILES = (  # noqa: SIM905
    "Caltech101 Caltech256 Country211 DTD EuroSAT FGVCAircraft Flowers102 Food101 GTSRB ImageNet "
    "Imagenette LSUN OxfordIIITPet Places365 SUN397 StanfordCars CelebA"
).split()
CELEBA_ATTRIBUTES = 40


def install(datasets: "Any") -> None:
    _fake_folders(datasets.ImageFolder)
    for name in [*IN_ARRAYS, "EMNIST", *IN_FILES]:
        if hasattr(datasets, name):
            _fake_data_set(datasets, getattr(datasets, name))


def _fake_folders(kind: "Any") -> None:
    initialize = kind.__init__

    @functools.wraps(initialize)
    def initialize_or_fake(
        self: "Any", root: "Any", *arguments: object, **keywords: object
    ) -> None:
        if _has_classes(os.path.expanduser(root)):
            return initialize(self, root, *arguments, **keywords)  # type: ignore[no-any-return]
        journal.write("faked", what=f"images in {root}", folder=os.path.abspath(root))
        initialize(self, _folder_of_classes(), *arguments, **keywords)
        size = OTHER_SIZE if HELD_OUT.search(str(root)) else TRAINING_SIZE
        self.imgs = self.samples = self.samples * (size // PICTURES)
        self.targets = [target for _, target in self.samples]
        return None

    kind.__init__ = initialize_or_fake


def _has_classes(root: str) -> bool:
    return any(files for folder, _, files in os.walk(root, followlinks=True) if folder != root)


def _folder_of_classes() -> str:
    """Two classes suit a model with any number of them."""
    root = os.path.join(settings.fakes, "images")
    for number in range(PICTURES):
        path = os.path.join(root, f"n0000000{number % 2}", f"{number}.png")
        if not os.path.exists(path):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(f"{path}.{os.getpid()}", "wb") as file:
                file.write(content.picture(number))
            os.replace(file.name, path)
    return root


def _fake_data_set(datasets: "Any", kind: "Any") -> None:
    if "__init__" not in vars(kind):
        return
    initialize, signature = kind.__init__, inspect.signature(kind.__init__)

    @functools.wraps(initialize)
    def initialize_or_fake(self: "Any", *arguments: object, **keywords: object) -> None:
        call = signature.bind(self, *arguments, **keywords)
        call.apply_defaults()
        given = call.arguments
        for table in (given, given.get("kwargs", {})):
            if table.get("download"):
                table["download"] = False
        try:
            initialize(*call.args, **call.kwargs)
        except (RuntimeError, OSError, ImportError):
            what = f"torchvision's {type(self).__name__} in {given['root']}"
            journal.write("faked", what=what, folder=os.path.abspath(given["root"]))
            _fill(datasets, self, kind, {**given, **given.get("kwargs", {})})

    kind.__init__ = initialize_or_fake
    if kind.__name__ in IN_FILES:
        for method in ("__len__", "__getitem__"):
            setattr(kind, method, _delegating(getattr(kind, method)))


def _delegating(method: "Any") -> object:
    @functools.wraps(method)
    def delegating(self: object, *arguments: object) -> object:
        fake = vars(self).get("_devport_fake")
        return getattr(fake, method.__name__)(*arguments) if fake else method(self, *arguments)

    return delegating


def _fill(datasets: "Any", data_set: "Any", kind: type, given: "dict[str, Any]") -> None:
    transforms = {name: given.get(name) for name in ("transform", "target_transform")}
    datasets.VisionDataset.__init__(data_set, given["root"], **transforms)
    part = given.get("split", "train" if given.get("train", True) else "test")
    if kind.__name__ in IN_FILES:
        fake = datasets.ImageFolder(os.path.join(settings.fakes, str(part)), **transforms)
        if kind.__name__ == "CelebA" and not fake.target_transform:
            fake.target_transform = _attributes
        for name in ("samples", "imgs", "targets", "classes", "class_to_idx", "loader"):
            vars(data_set)[name] = getattr(fake, name)
        data_set._devport_fake = fake
        return
    import numpy
    import torch

    name = next(base.__name__ for base in type(data_set).__mro__ if base.__name__ in IN_ARRAYS)
    shape, labels, attribute = IN_ARRAYS[name]
    size = OTHER_SIZE * 4 if HELD_OUT.search(part) else TRAINING_SIZE * 2
    data = numpy.random.RandomState(size).randint(0, 256, (size, *shape), dtype=numpy.uint8)
    targets = numpy.arange(size) % labels
    if name == "MNIST":
        vars(data_set).update(data=torch.from_numpy(data), targets=torch.from_numpy(targets))
    else:
        data_set.data = data
        setattr(data_set, attribute, targets.tolist() if attribute == "targets" else targets)
        data_set.classes = [f"class {number}" for number in range(labels)]
        if name.startswith("CIFAR"):
            data_set.class_to_idx = {label: n for n, label in enumerate(data_set.classes)}


def _attributes(label: int) -> object:
    import torch

    return torch.full((CELEBA_ATTRIBUTES,), label)
