"""The tables of what is gone, against the libraries that are installed."""

import builtins
import importlib.util
import pkgutil
import warnings

import pytest

from devport_codemods.data.removed_functions import FUNCTIONS
from devport_codemods.data.removed_names import REMOVED
from devport_codemods.fixes.replacements import forms_of
from devport_codemods.rules.base.filling import FIELD, FULL_NAME
from devport_codemods.templates.helper import helpers_in


def exists(name):
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        return hasattr(builtins, name)
    return True


def is_checked(name):
    package = name.partition(".")[0]
    return package not in ("matplotlib", "torchvision", "six") or importlib.util.find_spec(package)


def test_no_name_that_is_said_to_be_gone_is_there():
    assert [name for name in filter(is_checked, REMOVED) if exists(name)] == []


@pytest.mark.parametrize("table", ["names", "functions"])
def test_every_successor_exists(table):
    codes = [form.code for row in FUNCTIONS.values() for form in forms_of(row)]
    if table == "names":
        codes = [row.new for row in REMOVED.values()]
    names = {code for code in codes if FULL_NAME.fullmatch(code)}
    names |= {name for code in codes for name in FIELD.findall(code) if "." in name}
    assert names
    assert [name for name in sorted(filter(is_checked, names)) if not exists(name)] == []


def test_every_helper_exists():
    helpers = {helper.name for helper in helpers_in("helpers.upgrades")}
    assert {row.helper for row in FUNCTIONS.values()} - helpers == {""}
