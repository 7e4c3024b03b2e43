"""Text for Hugging Face's `load_dataset`."""

import functools
import inspect
import os
import re
import sys

from .. import journal
from ..type_names import Any
from . import content

SIZES = {"train": 4096, "validation": 64, "test": 64}
# By a pattern for its name and its configuration: the columns of a data set.
COLUMNS = {
    r"glue (cola|sst2)|sst2": "sentence label idx",
    r"glue (mrpc|rte|wnli)": "sentence1 sentence2 label idx",
    r"glue qqp": "question1 question2 label idx",
    r"glue qnli": "question sentence label idx",
    r"glue mnli|snli|multi_nli": "premise hypothesis label",
    r"imdb|ag_news|yelp|rotten_tomatoes|emotion|tweet_eval": "text label",
    r"alpaca": "instruction input output text",
    r"dolly": "instruction context response",
    r"gsm8k": "question answer",
    r"cnn_dailymail": "article highlights",
    r"xsum": "document summary",
    r"samsum": "dialogue summary",
    r"ptb": "sentence",
    r"": "text",
}
NOT_TEXT = re.compile(r"(?i)cifar|mnist|imagenet|food101|beans|flowers|celeba|coco|speech|voice")
ON_DISK = ("json", "csv", "parquet", "arrow", "imagefolder", "audiofolder", "webdataset")


def install(module: "Any") -> None:
    load = module.load_dataset
    signature = inspect.signature(load)

    @functools.wraps(load)
    def load_or_fake(*arguments: object, **keywords: object) -> object:
        given = signature.bind(*arguments, **keywords).arguments
        path, datasets = str(given["path"]), sys.modules["datasets"]
        # Nothing tells which columns the files on a disk have.
        if path in ON_DISK or os.path.exists(path) or NOT_TEXT.search(path):
            return load(*arguments, **keywords)
        try:
            if path == "text" or _is_cached(datasets, path):
                return load(*arguments, **keywords)
        except FileNotFoundError:
            pass
        name = " ".join(filter(None, [path, given.get("name")]))
        columns = next(COLUMNS[key] for key in COLUMNS if re.search(key, name.lower())).split()
        journal.write("faked", what=f"the data set {name}, with the columns {', '.join(columns)}")
        return _data_set(datasets, columns, given.get("split"), given.get("streaming"))

    module.load_dataset = load_or_fake


def _is_cached(datasets: "Any", path: str) -> bool:
    folder = os.path.expanduser(datasets.config.HF_DATASETS_CACHE)
    names = os.listdir(folder) if os.path.isdir(folder) else []
    wanted = re.sub(r"[\W_]", "", path).lower()
    return any(re.sub(r"[\W_]", "", name).lower() == wanted for name in names)


def _data_set(datasets: "Any", columns: "list[str]", split: object, streams: object) -> object:
    if isinstance(split, (list, tuple)):
        return [_data_set(datasets, columns, name, streams) for name in split]
    if split is None:
        parts = {name: _data_set(datasets, columns, name, streams) for name in SIZES}
        return (datasets.IterableDatasetDict if streams else datasets.DatasetDict)(parts)
    size = SIZES["train" if str(split).startswith("train") else "test"]
    table: dict[str, list[object]] = {}
    for number, column in enumerate(columns):
        rows = range(number * size, (number + 1) * size)
        numbers = {"label": [row % 2 for row in rows], "idx": list(range(size))}
        table[column] = list(numbers.get(column) or map(content.sentence, rows))
    found = datasets.Dataset.from_dict(table)
    if "label" in columns:
        labels = datasets.ClassLabel(names=["negative", "positive"])
        features = datasets.Features({**found.features, "label": labels})
        found = datasets.Dataset.from_dict(table, features=features)
    return found.to_iterable_dataset() if streams else found
