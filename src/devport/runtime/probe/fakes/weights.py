"""Random weights in place of pretrained ones that have not been downloaded."""

import functools
import os
import re
import sys
from collections import OrderedDict

from .. import journal
from ..imports import after_import
from ..patching import wrap
from ..type_names import Any

# So many projects use Stable Diffusion's autoencoder that its shape is known without the hub.
SD_AUTOENCODER = re.compile(r"stabilityai/sd-vae-ft-(ema|mse)")
SD_AUTOENCODER_CONFIG = {
    "block_out_channels": (128, 256, 512, 512),
    "down_block_types": ("DownEncoderBlock2D",) * 4,
    "up_block_types": ("UpDecoderBlock2D",) * 4,
    "layers_per_block": 2,
    "latent_channels": 4,
    "sample_size": 256,
}

_inside_timm: "list[object]" = []
_was_handed_out: "list[bool]" = []


class NoWeights(OrderedDict):  # type: ignore[type-arg]
    """A model that loads this keeps the weights that it was made with."""

    def __missing__(self, key: str) -> "NoWeights":
        if key not in ("model", "state_dict", "model_state", "model_state_dict", "params"):
            raise KeyError(key)
        return self


def install() -> None:
    after_import("torch.hub", _fake_torch_hub)
    after_import("torch.nn.modules.module", _accept_no_weights)
    after_import("huggingface_hub.file_download", _keep_timm_offline)
    for name in ("timm.models._builder", "timm.models.helpers"):
        after_import(name, _fake_timm)
    after_import("transformers.modeling_utils", lambda m: _fake(m.PreTrainedModel, _transformer))
    for name in ("diffusers.models.modeling_utils", "diffusers.modeling_utils"):
        after_import(name, lambda module: _fake(module.ModelMixin, _diffuser))


def _fake_torch_hub(hub: "Any") -> None:
    from_url, load, list_models = hub.load_state_dict_from_url, hub.load, hub.list

    @functools.wraps(from_url)
    def cached_or_random(url: str, model_dir: "Any" = None, *rest: object, **more: "Any") -> object:
        folder = model_dir or os.path.join(hub.get_dir(), "checkpoints")
        name = more.get("file_name") or url.partition("?")[0].rpartition("/")[2]
        if url.startswith("file:") or os.path.exists(os.path.join(folder, name)):
            return from_url(url, model_dir, *rest, **more)
        if _inside_timm:
            raise FileNotFoundError(url)
        journal.write("faked", what="the weights of " + url.partition("?")[0])
        _was_handed_out.append(True)
        return NoWeights()

    @functools.wraps(load)
    def load_or_take_installed(
        repo_or_dir: str, model: str, *rest: object, **more: "Any"
    ) -> object:
        if not str(repo_or_dir).startswith("pytorch/vision"):
            return load(repo_or_dir, model, *rest, **more)
        for option in ("source", "trust_repo", "force_reload", "verbose", "skip_validation"):
            more.pop(option, None)
        return __import__("torchvision").models.get_model(model, *rest, **more)

    @functools.wraps(list_models)
    def listed_or_none(repository: str, *rest: object, **more: object) -> object:
        try:
            return list_models(repository, *rest, **more)
        except (OSError, RuntimeError):
            journal.write("faked", what=f"an empty list of the models of {repository}")
            return []

    hub.list = listed_or_none
    hub.load_state_dict_from_url, hub.load = cached_or_random, load_or_take_installed


def _accept_no_weights(module: "Any") -> None:
    def load_unless_empty(
        load: "Any", model: object, state_dict: "Any", *rest: object, **more: object
    ) -> object:
        if _was_handed_out and not state_dict:  # the program may have copied it
            return module._IncompatibleKeys([], [])
        return load(model, state_dict, *rest, **more)

    wrap(module.Module, "load_state_dict", load_unless_empty)


def _keep_timm_offline(module: "Any") -> None:
    def from_cache(download: "Any", *arguments: object, **keywords: object) -> object:
        only = {"local_files_only": True} if _inside_timm else {}
        return download(*arguments, **{**keywords, **only})

    wrap(module, "hf_hub_download", from_cache)


def _fake_timm(module: "Any") -> None:
    load = vars(module).get("load_pretrained")

    def cached_or_random(model: object, *arguments: object, **keywords: object) -> None:
        _inside_timm.append(model)
        try:
            load(model, *arguments, **keywords)
        except OSError:
            journal.write("faked", what="the weights of timm's " + type(model).__name__)
        finally:
            _inside_timm.pop()

    if load and load.__module__ == module.__name__:
        module.load_pretrained = cached_or_random


def _fake(base: "Any", make: "Any") -> None:
    load = base.from_pretrained.__func__

    @functools.wraps(load)
    def cached_or_random(kind: type, *arguments: "Any", **keywords: "Any") -> object:
        name = arguments[0] if arguments else keywords.get("pretrained_model_name_or_path")
        try:
            return load(kind, *arguments, **{**keywords, "local_files_only": True})
        except (OSError, AttributeError):  # some releases trip over the file that is not there
            model = make(kind, str(name), keywords)
        journal.write("faked", what=f"the weights of {name}")
        dtype = keywords.get("torch_dtype") or keywords.get("dtype")
        return (model.to(dtype) if isinstance(dtype, sys.modules["torch"].dtype) else model).eval()

    base.from_pretrained = classmethod(cached_or_random)


def _transformer(kind: "Any", name: str, keywords: "dict[str, Any]") -> object:
    """The model's shape is in its configuration, a small download."""
    config = keywords.get("config") or name
    if isinstance(config, (str, os.PathLike)):
        ignored = ("config", "pretrained_model_name_or_path", "quantization_config")
        options = {key: value for key, value in keywords.items() if key not in ignored}
        config, _ = kind.config_class.from_pretrained(config, return_unused_kwargs=True, **options)
    return kind(config)


def _diffuser(kind: "Any", name: str, keywords: "dict[str, Any]") -> object:
    if SD_AUTOENCODER.fullmatch(name):
        return kind(**SD_AUTOENCODER_CONFIG)
    options = {key: keywords[key] for key in ("subfolder", "revision") if key in keywords}
    return kind.from_config(kind.load_config(name, **options))
