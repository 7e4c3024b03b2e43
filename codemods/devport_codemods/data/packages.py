"""Other packages, by whether what they call a device or a move is PyTorch's."""

from devport_codemods.data.torch_api import words

# So is any package with `torch` in its name.
BUILT_ON_TORCH = words("""
    accelerate allennlp apex basicsr bert_score bitsandbytes botorch captum catalyst clip compressai
    datasets deepspeed detectron2 dgl diffusers e3nn easyocr einops espnet espnet2 esm facexlib
    fairscale fairseq fastai flair flash_attn fvcore gfpgan horovod ignite insightface kaolin kornia
    lavis lightly lightning lightning_fabric lpips mamba_ssm megatron mmcv mmdet mmdet3d mmengine
    mmseg monai nemo nflows ogb onmt opacus open_clip peft piq pretrainedmodels pyannote pyiqa pyro
    realesrgan safetensors sam2 segment_anything sentence_transformers speechbrain
    stable_baselines3 taming tensordict timm transformer_lens transformers trl ultralytics vllm
    webdataset whisper xformers
""")

# These have tensors with a `cuda()` and a `to()`, and code for them looks like code for torch.
LOOK_ALIKES = words("jittor megengine oneflow paddle tinygrad")
# These too have such methods, on objects that are seldom passed far.
WITH_OWN_MOVES = LOOK_ALIKES | words("astropy mindspore open3d pint warp")
# These make nothing with a `cuda()`, so one that works on their result is a tensor's.
WITHOUT_MOVES = words("""
    PIL albumentations cv2 easydict gym gymnasium h5py imageio joblib librosa matplotlib munch
    numpy omegaconf pandas scipy skimage sklearn soundfile tqdm yaml
""")
# Their `device="cuda"` has nothing to do with torch.
WITH_OWN_DEVICES = WITH_OWN_MOVES | words("""
    array_api_compat catboost chainer ctranslate2 cudf cuml cupy dask dpctl faiss faster_whisper
    jax keras lightgbm llama_cpp mlx mxnet numba numpy onnxruntime openvino pandas polars scipy
    sklearn spacy taichi tensorflow tvm xgboost
""")
