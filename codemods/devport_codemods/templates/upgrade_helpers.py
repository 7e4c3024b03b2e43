"""Functions that are written into a project, in place of those that its libraries have lost."""

from devport_codemods.templates.helper import helper

FIRST = helper("helpers.upgrades", "first")
AS_KEY = helper("helpers.upgrades", "as_key")
AS_BYTES = helper("helpers.upgrades", "as_bytes")
TEXT_SIZE = helper("helpers.upgrades", "text_size")
STFT = helper("helpers.upgrades", "stft")
ARRAY_OF = helper("helpers.upgrades", "array_of")
NUMPY_GLOBALS = helper("helpers.upgrades", "numpy_globals")
LEGACY_FUNCTION = helper("helpers.upgrades", "LegacyFunction")
VERSION_OF = helper("helpers.upgrades", "version_of")
OLD_DIV = helper("helpers.upgrades", "old_div")
OLD_IDIV = helper("helpers.upgrades", "old_idiv")
