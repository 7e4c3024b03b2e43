"""The helper for weights that were saved from a model inside `DataParallel`."""

from devport_codemods.templates.accelerator_helpers import HOME
from devport_codemods.templates.helper import Helper

# `_metadata` holds each layer's version, which decides how its weights are read.
MATCH_KEYS = Helper(
    ("match_keys", "without_wrapper_keys"),
    '''\
def {name}(state, model):
    """The weights without the `module.` of DataParallel, if the model is not wrapped."""

    def bare(key):
        return ".".join(part for part in key.split(".") if part != "module")

    known = model.state_dict()
    if not any(key not in known and bare(key) in known for key in state):
        return state
    matched = {collections}.OrderedDict((bare(key), state[key]) for key in state)
    versions = getattr(state, "_metadata", {{}})
    matched._metadata = {{bare(key): versions[key] for key in versions}}
    return matched''',
    ("collections",),
    HOME,
)
