"""A module's weights in safetensors files, as Hugging Face saves them."""

import json
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open

from ooc import _core
from ooc._errors import InputError, notify
from ooc._weights import WeightsReport

_PEFT_WRAPPERS = re.compile(
    r"^base_model\.model\.|(?<=\.)(base_layer|original_module|modules_to_save\.\w+)\."
)
_OLD_BUFFERS = re.compile(r"(position_ids|inv_freq|attn\.(masked_)?bias)$")  # Models compute these.


@dataclass(frozen=True)
class StoredTensor:
    path: Path
    file: _core.WeightsFile
    name: str
    shape: tuple[int, ...]

    def source(self) -> _core.Source:
        return self.file.source(self.name)

    def mapped(self) -> Any:
        """Its pages are read only when they are used."""
        with safe_open(self.path, "pt") as file:
            return file.get_tensor(self.name)


def _files_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    for index in sorted(path.glob("*.safetensors.index.json"), key=lambda one: len(one.name))[:1]:
        try:
            return [
                path / name
                for name in sorted(set(json.loads(index.read_bytes())["weight_map"].values()))
            ]
        except (ValueError, KeyError, TypeError, AttributeError):
            raise InputError(f"{index} is damaged. Download or save the model again.") from None
    files = sorted(path.glob("*.safetensors"), key=lambda one: (len(one.name), one.name))
    # Beside "model.safetensors", there may be the same weights as "model.fp16.safetensors".
    files = [file for file in files if len(file.suffixes) == 1] or files
    if not files:
        raise InputError(
            f"{path} has no .safetensors file. Name the folder that save_pretrained or "
            "huggingface_hub.snapshot_download wrote."
        )
    return files


def read_headers(path: Path) -> dict[str, StoredTensor]:
    tensors = {}
    for shard in _files_in(path):
        file = _core.WeightsFile.open(shard)
        for name, shape in file.shapes().items():
            tensors[name] = StoredTensor(shard, file, name, tuple(shape))
    return tensors


def _pretrained_part(module: Any) -> tuple[str, Any]:
    """The outermost model of `transformers` within the module, and its name."""
    kind = getattr(sys.modules.get("transformers.modeling_utils"), "PreTrainedModel", ())
    return next(
        ((n, one) for n, one in module.named_modules() if isinstance(one, kind)), ("", None)
    )


def _with_present_names(stored: Mapping[str, StoredTensor], model: Any) -> dict[str, StoredTensor]:
    """`transformers` renames some weights of older files as it loads them."""
    renamed = dict(stored)
    mapping = sys.modules.get("transformers.conversion_mapping")
    if model is None or mapping is None:
        return renamed
    rules = mapping.get_model_conversion_mapping(model)
    for name, tensor in stored.items():
        for one in rules:
            if not getattr(one, "operations", None):  # Others join or split tensors.
                name = one.rename_source_key(name)[0]
        renamed.setdefault(name, tensor)
    return renamed


def _spellings(name: str, wrapper: str, prefix: str) -> Iterator[str]:
    """A file may be of the bare model, without adapters or a head, or the other way round."""
    yield name
    yield re.sub(r"(lora_\w+)\.\w+|\.modules_to_save\.\w+", r"\1", name)  # As PEFT saves it.
    bare = _PEFT_WRAPPERS.sub("", name.removeprefix(f"{wrapper}."))
    yield from (bare, bare.removeprefix(f"{prefix}."), f"{prefix}.{bare}")


def match_weights(
    module: Any, tensors: Mapping[str, Any], path: Path
) -> tuple[dict[str, StoredTensor], list[str]]:
    """What the files have for each of the module's names, in any shape, and their other names."""
    wrapper, model = _pretrained_part(module)
    given = read_headers(path)
    stored = _with_present_names(given, model)
    prefix = getattr(model, "base_model_prefix", "")
    own: dict[int, StoredTensor] = {}
    for name, tensor in tensors.items():
        for spelling in _spellings(name, wrapper, prefix):
            if spelling in stored:
                own.setdefault(id(tensor), stored[spelling])
    matches = {}
    for name, tensor in tensors.items():
        # PEFT's trained copy of a tied layer starts as that layer.
        original = tensors.get(re.sub(r"modules_to_save\.\w+", "original_module", name))
        if match := own.get(id(tensor)) or own.get(id(original)):
            matches[name] = match
    return matches, sorted(given.keys() - {match.name for match in matches.values()})


def find_weights(
    module: Any, tensors: Mapping[str, Any], path: Path, partly: bool | None
) -> dict[int, StoredTensor]:
    """By the identity of the module's tensors. Adapters and unsaved buffers need not be there.

    With None for `partly`, a new layer needs none either if it is not on the meta device.
    """
    matches, unused = match_weights(module, tensors, path)
    misfits = [name for name, match in matches.items() if match.shape != tensors[name].shape]
    found = {id(tensors[name]): match for name, match in matches.items() if name not in misfits}
    absent = [
        name
        for name in module.state_dict(keep_vars=True)
        if name in tensors and name not in matches
        if "lora_" not in name and not name.endswith("num_batches_tracked")
        if partly is not None or tensors[name].is_meta
    ]
    unused = [name for name in unused if not _OLD_BUFFERS.search(name)]
    report = WeightsReport(absent, unused, misfits)
    if (absent or misfits) and not (partly and found):
        advice = (
            "To start those afresh, give partial_weights=True."
            if found and partly is not None
            else "Make new layers on the CPU, under names of their own."
            if found
            else "Are they for another model?"
        )
        raise InputError(f"{path}: these weights do not fit the model. {report} {advice}")
    if str(report):
        notify(f"{path} was loaded in part. {report}")
    return found


def replace_contents(tensor: Any, values: Any) -> None:
    """The tensor keeps its identity, and so its place in optimizers and among tied weights."""
    if isinstance(tensor, torch.nn.Parameter):
        values = torch.nn.Parameter(values, tensor.requires_grad)
    torch.utils.swap_tensors(tensor, values)


def _initializers(module: Any, name: str) -> Iterator[Any]:
    """What may know the first values of the named layer's tensors, the best first."""
    layer = module.get_submodule(name)
    outer, _, inner = name.partition(".lora_")
    if inner and hasattr(adapted := module.get_submodule(outer), "reset_lora_parameters"):
        for adapter, config in getattr(module, "peft_config", {}).items():
            if config.init_lora_weights in (True, "gaussian"):
                yield lambda a=adapter, c=config: adapted.reset_lora_parameters(
                    a, c.init_lora_weights
                )
            elif config.init_lora_weights is False:
                yield layer.reset_parameters
        return
    while name:
        name = name.rpartition(".")[0]
        if hasattr(owner := module.get_submodule(name), "_init_weights"):
            yield lambda known=owner: known._init_weights(layer)
    yield getattr(layer, "reset_parameters", lambda: None)


def initialize(module: Any, tensors: Mapping[str, Any], names: Sequence[str], seed: int) -> None:
    """Gives tensors on the meta device the values that the module would have started with."""
    for name in names:
        tensor = tensors[name]
        if tensor.is_meta:
            unset = torch.nan if tensor.is_floating_point() else -1
            replace_contents(tensor, torch.full(tensor.shape, unset, dtype=tensor.dtype))

    def is_unset(name: str) -> bool:
        tensor = tensors[name]
        return bool(tensor.isnan().any() if tensor.is_floating_point() else (tensor == -1).all())

    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.default_generator.manual_seed(seed)
        kept = {n: t.clone() for n, t in module.named_buffers() if not t.is_meta and n not in names}
        for name in names:
            for fill in _initializers(module, name.rpartition(".")[0]):
                if is_unset(name):
                    fill()
        for name, values in kept.items():
            tensors[name].copy_(values)
    if unset_names := list(filter(is_unset, names)):
        for name in unset_names:
            replace_contents(tensors[name], tensors[name].to("meta"))
        raise InputError(
            f'"{unset_names[0]}" is on the meta device, and neither the file nor its module gives '
            "it values. Make that module on the CPU."
        )
