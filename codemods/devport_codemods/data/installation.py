"""What keeps a research project's list from installing as it stands."""

from devport_codemods.data.import_names import ON_PYPI
from devport_codemods.data.torch_api import words

PYTHONS = ("3.10", "3.11", "3.12", "3.13", "3.14")
# They are built for each other, so all come from one place.
TORCH_FAMILY = ("torch", "torchvision", "torchaudio")
# The oldest that ported code and the simulated GPU run on.
OLDEST_TORCH = "2.4"
CPU_BUILDS = "https://download.pytorch.org/whl/cpu/{}/"
# An old release of these has no wheel for a new Python, or needs a package that has none.
COMPILED = words("""
    grpcio h5py jax jaxlib llvmlite matplotlib numba numpy onnx onnxruntime opencv-contrib-python
    opencv-python opencv-python-headless pandas pillow pyarrow pyyaml scikit-image scikit-learn
    scipy sentencepiece tensorflow tokenizers transformers
""")
# Too large to install before a run has shown that they are needed.
LARGE = words("""
    deepspeed gradio jax jaxlib jupyter jupyterlab notebook open3d pyqt5 pyqt6 ray streamlit
    tensorflow tensorflow-cpu vllm
""")

# Their `setup.py` imports torch, so no one command installs both.
BUILT_AGAINST_TORCH = words("""
    detectron2 minkowskiengine mmcv-full pyg-lib pytorch3d torch-cluster torch-scatter torch-sparse
    torch-spline-conv
""")
RENAMED = {
    "faiss": "faiss-cpu",
    "ignite": "pytorch-ignite",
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
CONDA_NAMES = {
    "matplotlib-base": "matplotlib",
    "py-xgboost": "xgboost",
    "pysoundfile": "soundfile",
    "pytables": "tables",
    "python-graphviz": "graphviz",
    "python-lmdb": "lmdb",
    "python-wget": "wget",
}
# In conda these are programs or C libraries, with versions of their own.
NOT_PYTHON_IN_CONDA = words("graphviz lmdb wget")
# What `pip freeze` and `conda env export` pick up from the machine itself.
OF_THE_MACHINE = words("""
    apturl argparse blas brlapi cloud-init command-not-found conda cpuonly cupshelpers dataclasses
    dbus-python distro-info enum34 ffmpeg git intel-openmp language-selector mkl mkl-fft mkl-random
    mkl-service pip pkg-resources pycups pygobject python python-apt python-debian pywin32
    readline systemd-python tk typing ubuntu-advantage-tools ubuntu-drivers-common ufw
    unattended-upgrades wheel wincertstore yaml zlib
""")
CHECKED = {*ON_PYPI.values(), *BUILT_AGAINST_TORCH}
# Libraries need these for a project that never imports them.
UNSEEN = words("accelerate ftfy ninja protobuf safetensors sentencepiece soundfile tensorboard")
