"""Names that a library has lost, with the release that removed each and what took its place."""

import json
from collections.abc import Iterator

from devport_codemods.data.removal import Removal, by_name

# Each line is short for a `Removal`: `old`, and then `new`, or `advice` after `!`.
# A module's entry also covers what is in it.
TABLE = """
[Python 3]
xrange                          range
unicode                         str
basestring                      str
long                            int
unichr                          chr
raw_input                       input
reduce                          functools.reduce
reload                          importlib.reload
cPickle                         pickle
cStringIO                       io
StringIO                        io
Queue                           queue
ConfigParser                    configparser
copy_reg                        copyreg
__builtin__                     builtins
itertools.izip                  zip
itertools.imap                  map
itertools.ifilter               filter
itertools.izip_longest          itertools.zip_longest
string.letters                  string.ascii_letters
string.lowercase                string.ascii_lowercase
string.uppercase                string.ascii_uppercase
sys.maxint                      sys.maxsize
os.getcwdu                      os.getcwd
urllib.urlretrieve              urllib.request.urlretrieve
urllib.urlopen                  urllib.request.urlopen
[Python 3.8]
time.clock                      time.perf_counter
cgi.escape                      ! use `html.escape`, which also escapes quotes
[Python 3.9]
base64.encodestring             base64.encodebytes
base64.decodestring             base64.decodebytes
[torch 1.0]
torch.legacy                    ! build the model from `torch.nn`
torch.utils.serialization.load_lua  ! read Lua checkpoints with the package `torchfile`
torch.utils.ffi                 ! rewrite the extension with `torch.utils.cpp_extension`
torch.nn._functions.thnn        ! use the functions of `torch.nn.functional`
[torch 1.2]
torch.btrifact                  torch.lu
torch.btriunpack                torch.lu_unpack
torch.trtrs                     torch.triangular_solve
torch.pstrf                     ! use `torch.linalg.cholesky`, which does not pivot
torch.utils.data.dataloader._DataLoaderIter       torch.utils.data.dataloader._BaseDataLoaderIter
torch.utils.data.dataloader.DataLoaderIter        torch.utils.data.dataloader._BaseDataLoaderIter
torch.utils.data.dataloader.pin_memory_batch      torch.utils.data._utils.pin_memory.pin_memory
torch.utils.data._utils.pin_memory.pin_memory_batch  torch.utils.data._utils.pin_memory.pin_memory
torch.utils.model_zoo._download_url_to_file       torch.hub.download_url_to_file
torch.utils.model_zoo.urlparse                    urllib.parse.urlparse
torch.utils.model_zoo.HASH_REGEX                  torch.hub.HASH_REGEX
[torch 1.9]
torch.Assert                    torch._assert
torch._six.container_abcs       collections.abc
torch._six.int_classes          int
torch._six.PY2                  False
torch._six.PY3                  True
torch._six.PY37                 True
torch._six.queue                queue
torch._six.builtins             builtins
torch._six.imap                 map
torch._six.FileNotFoundError    FileNotFoundError
torch.nn.modules.utils.container_abcs             collections.abc
torch.utils.data.dataloader.int_classes           int
torch.nn.modules.linear._LinearWithBias  torch.nn.modules.linear.NonDynamicallyQuantizableLinear
torch.hub._download_url_to_file torch.hub.download_url_to_file
[torch 1.11]
torch.set_deterministic         torch.use_deterministic_algorithms
torch.is_deterministic          torch.are_deterministic_algorithms_enabled
[torch 2.0]
torch._six                      ! use the standard library
torch._six.inf                  math.inf
torch._six.nan                  math.nan
torch._six.string_classes       ({str}, {bytes})
torch.utils.data.dataloader.string_classes        ({str}, {bytes})
[torch 2.3]
torch._utils._accumulate        itertools.accumulate
[torchvision 0.9]
torchvision.datasets.utils.makedir_exist_ok       {functools.partial}({os.makedirs}, exist_ok=True)
torchvision.models.mobilenet.InvertedResidual     torchvision.models.mobilenetv2.InvertedResidual
torchvision.models.mobilenet._make_divisible      torchvision.models._utils._make_divisible
[torchvision 0.11]
torchvision.models.utils        torch.hub
[torchvision 0.12]
torchvision.transforms.Scale                      torchvision.transforms.Resize
torchvision.transforms.RandomSizedCrop            torchvision.transforms.RandomResizedCrop
torchvision.transforms.transforms.Scale           torchvision.transforms.Resize
torchvision.transforms.functional.scale           torchvision.transforms.functional.resize
[torchvision 0.13]
torchvision.models.resnet.load_state_dict_from_url  torch.hub.load_state_dict_from_url
torchvision.models.resnet.model_zoo               torch.utils.model_zoo
[torchvision 0.15]
torchvision.models.efficientnet.model_urls        ! use `EfficientNet_B0_Weights.IMAGENET1K_V1.url`
torchvision.models.inception.model_urls           ! use `Inception_V3_Weights.IMAGENET1K_V1.url`
torchvision.models.regnet.model_urls              ! use `RegNet_Y_400MF_Weights.IMAGENET1K_V1.url`
torchvision.models.shufflenetv2.model_urls        ! use `ShuffleNet_V2_X1_0_Weights.DEFAULT.url`
torchvision.models.vision_transformer.model_urls  ! use `ViT_B_16_Weights.IMAGENET1K_V1.url`
[torchvision 0.17]
torchvision.transforms.functional_tensor          torchvision.transforms._functional_tensor
torchvision.transforms.functional_pil             torchvision.transforms._functional_pil
[torchvision 0.26]
torchvision.io.video            ! decode with `torchcodec` or PyAV
torchvision.io.read_video       ! decode with `torchcodec.decoders.VideoDecoder` or PyAV
torchvision.io.read_video_timestamps              ! use `torchcodec.decoders.VideoDecoder` or PyAV
torchvision.io.VideoReader      ! use `torchcodec.decoders.VideoDecoder` or PyAV
torchvision.io.write_video      ! encode with PyAV or `imageio`
[NumPy 1.24]
numpy.float                     float
numpy.int                       int
numpy.object                    object
numpy.str                       str
numpy.unicode                   str
numpy.complex                   complex
numpy.typeDict                  numpy.sctypeDict
numpy.warnings                  warnings
[NumPy 2.0]
numpy.Inf                       numpy.inf
numpy.Infinity                  numpy.inf
numpy.infty                     numpy.inf
numpy.PINF                      numpy.inf
numpy.NINF                      -{numpy.inf}
numpy.NaN                       numpy.nan
numpy.NAN                       numpy.nan
numpy.PZERO                     0.0
numpy.NZERO                     -0.0
numpy.float_                    numpy.float64
numpy.complex_                  numpy.complex128
numpy.cfloat                    numpy.complex128
numpy.singlecomplex             numpy.complex64
numpy.longfloat                 numpy.longdouble
numpy.string_                   numpy.bytes_
numpy.unicode_                  numpy.str_
numpy.bool8                     numpy.bool_
numpy.int0                      numpy.intp
numpy.uint0                     numpy.uintp
numpy.product                   numpy.prod
numpy.cumproduct                numpy.cumprod
numpy.alltrue                   numpy.all
numpy.sometrue                  numpy.any
numpy.round_                    numpy.round
numpy.mat                       numpy.asmatrix
numpy.math                      math
numpy.lib.pad                   numpy.pad
numpy.AxisError                 numpy.exceptions.AxisError
numpy.ComplexWarning            numpy.exceptions.ComplexWarning
numpy.RankWarning               numpy.exceptions.RankWarning
numpy.VisibleDeprecationWarning numpy.exceptions.VisibleDeprecationWarning
numpy.sctypes                   ! list the dtypes, or test with `numpy.issubdtype`
numpy.find_common_type          ! use `numpy.result_type`
numpy.lib.function_base         numpy
numpy.lib.arraypad              numpy
numpy.lib.shape_base            numpy
numpy.lib.type_check            numpy
numpy.lib.arraysetops           numpy
[NumPy 2.4]
numpy.trapz                     numpy.trapezoid
[SciPy 1.3]
scipy.misc.comb                 scipy.special.comb
scipy.misc.factorial            scipy.special.factorial
scipy.misc.logsumexp            scipy.special.logsumexp
scipy.misc.toimage              ! use `PIL.Image.fromarray` on an array of bytes
scipy.misc.fromimage            ! use `numpy.array` on the image
scipy.misc.imrotate             ! use the `rotate` of a Pillow image
scipy.misc.bytescale            ! scale the array to 0..255 and cast it to `uint8`
scipy.misc.imshow               ! use `matplotlib.pyplot.imshow`
[SciPy 1.8]
scipy.sparse.linalg.eigen.arpack                  scipy.sparse.linalg
scipy.optimize.optimize._status_message           scipy.optimize._optimize._status_message
[SciPy 1.9]
scipy.linalg.pinv2              scipy.linalg.pinv
[SciPy 1.13]
scipy.signal.hann               scipy.signal.windows.hann
scipy.signal.hanning            scipy.signal.windows.hann
scipy.signal.hamming            scipy.signal.windows.hamming
scipy.signal.blackman           scipy.signal.windows.blackman
scipy.signal.bartlett           scipy.signal.windows.bartlett
scipy.signal.gaussian           scipy.signal.windows.gaussian
scipy.signal.kaiser             scipy.signal.windows.kaiser
scipy.signal.tukey              scipy.signal.windows.tukey
scipy.interp                    numpy.interp
[SciPy 1.14]
scipy.integrate.simps           scipy.integrate.simpson
scipy.integrate.trapz           scipy.integrate.trapezoid
scipy.integrate.cumtrapz        scipy.integrate.cumulative_trapezoid
[scikit-learn 0.20]
sklearn.cross_validation        ! use `sklearn.model_selection`, whose splitters have `split`
sklearn.cross_validation.train_test_split         sklearn.model_selection.train_test_split
sklearn.cross_validation.cross_val_score          sklearn.model_selection.cross_val_score
sklearn.grid_search             sklearn.model_selection
[scikit-learn 0.23]
sklearn.externals.joblib        joblib
sklearn.externals.six           six
sklearn.metrics.calinski_harabaz_score            sklearn.metrics.calinski_harabasz_score
sklearn.metrics.jaccard_similarity_score          ! use `accuracy_score` or `jaccard_score`
sklearn.preprocessing.Imputer   ! use `sklearn.impute.SimpleImputer`
[scikit-learn 0.24]
sklearn.datasets.samples_generator                sklearn.datasets
sklearn.metrics.ranking         sklearn.metrics
sklearn.metrics.classification  sklearn.metrics
sklearn.neighbors.kde           sklearn.neighbors
sklearn.manifold.t_sne          sklearn.manifold
[NetworkX 2.4]
networkx.connected_component_subgraphs            ! use `G.subgraph` on `connected_components(G)`
[NetworkX 3.0]
networkx.from_numpy_matrix      networkx.from_numpy_array
networkx.from_scipy_sparse_matrix                 networkx.from_scipy_sparse_array
networkx.OrderedGraph           networkx.Graph
networkx.OrderedDiGraph         networkx.DiGraph
networkx.read_gpickle           ! use `pickle.load`
networkx.write_gpickle          ! use `pickle.dump`
[Pillow 7]
PIL.PILLOW_VERSION              PIL.__version__
[Pillow 10]
PIL.Image.ANTIALIAS             PIL.Image.LANCZOS
PIL.Image.CUBIC                 PIL.Image.BICUBIC
PIL.Image.LINEAR                PIL.Image.BILINEAR
[pandas 1.0]
pandas.io.json.json_normalize   pandas.json_normalize
pandas.read_msgpack             ! read the file with an old pandas, and save it in another format
[pandas 2.0]
pandas.np                       numpy
pandas.datetime                 datetime.datetime
[Matplotlib 3.9]
matplotlib.cm.register_cmap     ! use `matplotlib.colormaps.register`
[Matplotlib 3.11]
matplotlib.cm.get_cmap          matplotlib.pyplot.get_cmap
matplotlib.pyplot.cm.get_cmap   matplotlib.pyplot.get_cmap
"""
# The first release of each successor that some versions with the old name lack.
ADDED = """
torch.lu                                            torch 1.1
torch.lu_unpack                                     torch 1.1
torch.triangular_solve                              torch 1.1
torch.hub                                           torch 1.1
torch.hub.load_state_dict_from_url                  torch 1.1
torch.utils.data.dataloader._BaseDataLoaderIter     torch 1.2
torch.utils.data._utils.pin_memory.pin_memory       torch 1.2
torch.hub.download_url_to_file                      torch 1.3
torch._assert                                       torch 1.8
torch.use_deterministic_algorithms                  torch 1.8
torch.are_deterministic_algorithms_enabled          torch 1.8
torch.nn.modules.linear.NonDynamicallyQuantizableLinear  torch 1.9
torchvision.models.mobilenetv2.InvertedResidual     torchvision 0.9
torchvision.models._utils._make_divisible           torchvision 0.11
torchvision.transforms._functional_tensor           torchvision 0.15
torchvision.transforms._functional_pil              torchvision 0.15
numpy.exceptions.AxisError                          NumPy 1.25
numpy.exceptions.ComplexWarning                     NumPy 1.25
numpy.exceptions.VisibleDeprecationWarning          NumPy 1.25
numpy.exceptions.RankWarning                        NumPy 2.0
numpy.trapezoid                                     NumPy 2.0
scipy.integrate.simpson                             SciPy 1.6
scipy.integrate.trapezoid                           SciPy 1.6
scipy.integrate.cumulative_trapezoid                SciPy 1.6
scipy.optimize._optimize._status_message            SciPy 1.8
sklearn.metrics.calinski_harabasz_score             scikit-learn 0.21
networkx.from_scipy_sparse_array                    NetworkX 2.7
PIL.__version__                                     Pillow 5.2
pandas.json_normalize                               pandas 1.0
"""
# The keys of the `model_urls` that these modules of `torchvision.models` had.
PRETRAINED = {
    "alexnet": "alexnet",
    "densenet": "densenet121 densenet161 densenet169 densenet201",
    "googlenet": "googlenet",
    "mobilenet": "mobilenet_v2",
    "mobilenetv2": "mobilenet_v2",
    "mobilenetv3": "mobilenet_v3_large mobilenet_v3_small",
    "resnet": "resnet18 resnet34 resnet50 resnet101 resnet152 resnext50_32x4d resnext101_32x8d "
    "wide_resnet50_2 wide_resnet101_2",
    "squeezenet": "squeezenet1_0 squeezenet1_1",
    "vgg": "vgg11 vgg13 vgg16 vgg19 vgg11_bn vgg13_bn vgg16_bn vgg19_bn",
}
URLS = "{name: {torchvision.models.get_model_weights}(name).IMAGENET1K_V1.url for name in %s}"
# These can be tested against, but not instantiated or extended.
ABSTRACT = {"torch.utils.data.dataloader._BaseDataLoaderIter"}
# For where a name of NumPy's own is needed, and a builtin will not do.
NUMPY_SCALARS = {
    "numpy.float": "numpy.float64",
    "numpy.int": "numpy.int_",
    "numpy.complex": "numpy.complex128",
    "numpy.object": "numpy.object_",
    "numpy.str": "numpy.str_",
}
ABSTRACT_CLASSES = """
    Callable Collection Container Generator Hashable ItemsView Iterable Iterator KeysView Mapping
    MappingView MutableMapping MutableSequence MutableSet Reversible Sequence Set Sized ValuesView
"""


def _rows() -> Iterator[Removal]:
    since, added = "", dict(line.split(maxsplit=1) for line in ADDED.strip().splitlines())
    for line in TABLE.strip().splitlines():
        if line.startswith("["):
            since = line.strip("[]")
        else:
            old, new = line.split(maxsplit=1)
            new, advice = ("", new[2:]) if new[0] == "!" else (new, "")
            yield Removal(old, since, new, added.get(new, ""), advice)
    for module, models in PRETRAINED.items():
        old, new = f"torchvision.models.{module}.model_urls", URLS % json.dumps(models.split())
        advice = "use `get_model_weights(name).IMAGENET1K_V1.url`"
        yield Removal(old, "torchvision 0.15", new, "torchvision 0.14", advice)
    for word in ABSTRACT_CLASSES.split():
        yield Removal(f"collections.{word}", "Python 3.10", f"collections.abc.{word}")


REMOVED = by_name(*_rows())


def removal_of(name: str) -> Removal | None:
    """Of the name itself, or of a module that holds it."""
    module, rest = name, ""
    while module and module not in REMOVED:
        module, _, word = module.rpartition(".")
        rest = f".{word}{rest}"
    found = REMOVED.get(module)
    return found._replace(new=found.new + rest) if found and found.new else found
