"""What stops a run and has no automatic fix, and the packages behind common imports."""

import re

from devport_codemods.data.torch_api import words

ON_PYPI = {
    "Bio": "biopython",
    "Levenshtein": "Levenshtein",
    "OpenGL": "PyOpenGL",
    "PIL": "pillow",
    "absl": "absl-py",
    "attr": "attrs",
    "bs4": "beautifulsoup4",
    "cv2": "opencv-python",
    "dateutil": "python-dateutil",
    "dotenv": "python-dotenv",
    "faiss": "faiss-cpu",
    "git": "GitPython",
    "hydra": "hydra-core",
    "ignite": "pytorch-ignite",
    "open_clip": "open-clip-torch",
    "pkg_resources": "setuptools",
    "pytorch_lightning": "pytorch-lightning",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "torch_geometric": "torch-geometric",
    "yaml": "PyYAML",
}
SAME_ON_PYPI = words("""
    einops h5py imageio librosa lmdb matplotlib networkx nltk numpy omegaconf pandas progress scipy
    seaborn six tensorboard tensorboardX tensorflow timm torch torchaudio torchvision tqdm
    transformers wandb
""")
ON_PYPI |= {name: name for name in SAME_ON_PYPI}

KNOWN_ERRORS = {
    "modified by an inplace operation": (
        "A value that `backward()` needs was changed in place. If that was `optimizer.step()` "
        "before a second `backward()` through the same graph, torch has refused it since 1.5, as "
        "the gradients were wrong. Call every `backward()` before `step()`, or run the forward "
        "pass again after it."
    ),
    r"torchtext\.(legacy|data)": (
        "torchtext lost `Field` and its iterators in 0.9, and their copy in `legacy` in 0.12. "
        "Build the vocabulary and the batches with a `DataLoader`."
    ),
    "Legacy autograd function": (
        "Since torch 1.5 an autograd function needs a static `forward` and `backward`, and is "
        "called through `apply`."
    ),
    r"has no attribute '(_backend|_THNN\w*)'|THC/THC\.h": (
        "It uses the TH and THNN kernels, which torch removed between 1.0 and 1.11. Rewrite the "
        "operation with `torch.nn.functional`."
    ),
    "(Missing|Unexpected) key.*running_(mean|var).*InstanceNorm|InstanceNorm.*running stats": (
        "`InstanceNorm` has kept no running statistics since torch 0.4. Pass "
        "`track_running_stats=True`, or drop those keys from the checkpoint."
    ),
    "Expected more than 1 value per channel when training": (
        "`BatchNorm` has refused a batch of one in training since torch 0.3. Use a larger batch, "
        "or pass `drop_last=True` to the loader."
    ),
}
# How a library that is too old for its neighbours fails.
INCOMPATIBILITY = re.compile(
    r"No module named '\w+\.|cannot import name|module '[\w.]+' has no attribute"
    r"|was removed|is now removed|unexpected keyword argument|0-dim tensor|Weights only load"
)


def advice_for(error: str) -> str:
    return next((text for sign, text in KNOWN_ERRORS.items() if re.search(sign, error)), "")


def is_incompatibility(error: str) -> bool:
    return bool(INCOMPATIBILITY.search(error))
