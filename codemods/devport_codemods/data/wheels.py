"""What else keeps pip from installing a research project's list as it stands."""

from devport_codemods.data.obstacles import ON_PYPI
from devport_codemods.data.torch_api import words

PYTHONS = ("3.10", "3.11", "3.12", "3.13", "3.14")
# The first release with wheels for each of those. For transformers, it is that of its tokenizers.
FIRST_WHEELS = {
    "faiss-cpu": "1.7.2 1.7.3 1.8 1.10 1.12",
    "grpcio": "1.41 1.49.1 1.59 1.66.2 1.75.1",
    "h5py": "3.6 3.8 3.10 3.12 3.15",
    "jax": "0.4.18 0.4.18 0.4.18 0.4.34 0.7.1",
    "jaxlib": "0.4.18 0.4.18 0.4.18 0.4.34 0.7.1",
    "llvmlite": "0.38 0.40 0.42 0.44 0.46",
    "matplotlib": "3.5 3.6 3.7.3 3.9.2 3.10.5",
    "numba": "0.55 0.57 0.59 0.61 0.63",
    "numpy": "1.21.3 1.23.2 1.26 2.1 2.3.2",
    "onnx": "1.12 1.13 1.15 1.18 1.20",
    "onnxruntime": "1.12 1.15 1.17 1.20 1.24",
    "opencv-contrib-python": "4.5.4 4.5.5 4.5.5 4.5.5 4.5.5",
    "opencv-python": "4.5.4 4.5.5 4.5.5 4.5.5 4.5.5",
    "opencv-python-headless": "4.5.4 4.5.5 4.5.5 4.5.5 4.5.5",
    "pandas": "1.3.4 1.5.1 2.1.1 2.2.3 2.3.3",
    "pillow": "8.3.2 9.3 10.0 10.4 11.3",
    "pyarrow": "6.0 10.0.1 14.0 18.0 22.0",
    "pyyaml": "6.0 6.0 6.0.1 6.0.2 6.0.3",
    "scikit-image": "0.19 0.20 0.22 0.25 0.26",
    "scikit-learn": "1.0.2 1.1.3 1.3.1 1.5.2 1.7.2",
    "scipy": "1.7.2 1.9.2 1.11.2 1.14.1 1.16.1",
    "sentencepiece": "0.1.96 0.1.98 0.2 0.2.1 0.2.1",
    "spconv": "2.1.21 2.2.6 2.3.8 2.3.8 2.3.8",
    "tensorflow": "2.8 2.12 2.16 2.20 2.20",
    "tokenizers": "0.12 0.13.2 0.14 0.20.2 0.21",
    "torch": "1.11 2.0 2.2 2.6 2.9",
    "torchaudio": "0.11 2.0 2.2 2.6 2.9",
    "torchvision": "0.12 0.15 0.17 0.21 0.24",
    "transformers": "4.17 4.22 4.34 4.45 4.47",
}
# The other pins were chosen to fit these.
FOUNDATIONS = words("numpy torch torchaudio torchvision")
FIRST_TORCH_FOR_NUMPY_2 = "2.3"

# Their `setup.py` imports torch, so no one command installs both.
BUILT_AGAINST_TORCH = words("""
    detectron2 minkowskiengine mmcv-full pyg-lib pytorch3d torch-cluster torch-scatter torch-sparse
    torch-spline-conv
""")
RENAMED = {
    "faiss": "faiss-cpu",
    "opencv": "opencv-python",
    "pil": "pillow",
    "py-opencv": "opencv-python",
    "pyg": "torch-geometric",
    "pytorch": "torch",
    "pytorch-cluster": "torch-cluster",
    "pytorch-geometric": "torch-geometric",
    "pytorch-scatter": "torch-scatter",
    "pytorch-sparse": "torch-sparse",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
}
# What `pip freeze` and `conda env export` pick up from the machine itself.
OF_THE_MACHINE = words("""
    apturl argparse blas brlapi cloud-init command-not-found conda cpuonly cupshelpers dataclasses
    dbus-python distro-info enum34 ffmpeg git intel-openmp language-selector mkl mkl-fft mkl-random
    mkl-service pip pkg-resources pycairo pycups pygobject python python-apt python-debian pywin32
    readline systemd-python tk typing ubuntu-advantage-tools ubuntu-drivers-common ufw
    unattended-upgrades wheel wincertstore yaml zlib
""")
# They go by one name on PyPI and in conda, and are often needed without being imported.
WELL_KNOWN = {
    *words("""
        accelerate cython datasets diffusers ftfy ipykernel ipython jupyter jupyterlab lightning
        ninja notebook protobuf pytest safetensors soundfile torchmetrics
    """),
    *(name.lower() for name in ON_PYPI.values()),
    *FIRST_WHEELS,
    *BUILT_AGAINST_TORCH,
} - {"grpcio", "llvmlite", "setuptools"}
