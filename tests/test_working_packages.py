"""Programs that use a monitor, an extension or a package for the GPU, and work without one."""

from types import SimpleNamespace

import pytest
from torch.utils import cpp_extension

from machines import on_cpu, on_gpu

QUERY = "nvidia-smi --query-gpu=memory.free --format=csv,noheader,nounits"
ROWS = f"os.popen('{QUERY}').readlines()"
START = "import contextlib, os, subprocess, time\nimport numpy as np\nimport torch\n"
# As they behave with no driver.
MONITORS = {
    "pynvml.py": """
        class NVMLError(Exception): pass
        def nvmlInit(): raise NVMLError
        nvmlDeviceGetCount = nvmlInit
    """,
    "GPUtil.py": """
        def getGPUs(): return []
        def getFirstAvailable(): raise RuntimeError
        def showUtilization(): print(4)
        getAvailable = getGPUs
    """,
}


@pytest.fixture
def install(project, tmp_path_factory, monkeypatch):
    """Put modules on the path, outside the project."""
    site = type(project)(tmp_path_factory.mktemp("site"))
    monkeypatch.syspath_prepend(site.path)
    return lambda files: [site.write(name, text) for name, text in files.items()]


def assert_is_left(project, printed, message=""):
    files = project.files()
    assert on_cpu(project.path)[:2] == (printed, "")
    output = project.devport("fix").stdout
    assert project.files() == files
    assert message in output if message else "DP70" not in output


@pytest.mark.needs_unix("a shell")
@pytest.mark.parametrize(
    "code",
    [
        "try:\n    subprocess.check_output(['nvidia-smi'])\n    n = 8\nexcept IOError:\n    n = 4",
        f"try:\n    n = int(subprocess.check_output('{QUERY}', shell=True))\n"
        "except subprocess.SubprocessError:\n    n = 4",
        "from subprocess import CalledProcessError as Failed\nMISSING = (Failed, os.error)\n"
        "try:\n    subprocess.check_call('nvidia-smi')\n    n = 8\nexcept MISSING:\n    n = 4",
        "n = 4\nwith contextlib.suppress(IOError):\n"
        "    n = len(subprocess.check_output('nvidia-smi'))",
        f"def free():\n    return [int(row) for row in {ROWS}]\n"
        "sizes = free()\nn = max(sizes) if sizes else 4",
        "n = 4\ntry:\n    a = subprocess.check_output('nvidia-smi')\n    b = a\n    c = b\n"
        "    n = len(c)\nexcept Exception:\n    pass",
        f"rows = os.popen('{QUERY}').read().split('\\n')\n"
        "n = 4 + len([row for row in rows if 'N/A' not in row][0])",
        f"n = 4 + sum(int(row) for row in {ROWS})",
        f"n = max(map(int, {ROWS}), default=4)",
        f"n = 4\nfor row in {ROWS}:\n    n = int(row)",
        f"def free():\n    return int({ROWS}[0])\ntry:\n    n = free()\nexcept LookupError:\n"
        "    n = 4",
        f"os.system('{QUERY} > free')\nn = int(open('free').read() or 4)",
        "import pynvml\ndef count():\n    try:\n        pynvml.nvmlInit()\n    except Exception:\n"
        "        return 0\n    return pynvml.nvmlDeviceGetCount()\nn = 4 + count()",
        "from pynvml import nvmlInit as start, NVMLError\ndef size():\n    start()\n    return 8\n"
        "try:\n    n = size()\nexcept NVMLError:\n    n = 4",
        "import GPUtil\ntry:\n    n = GPUtil.getFirstAvailable()[0]\nexcept RuntimeError:\n"
        "    n = 4",
        "import GPUtil\ndef cards():\n    return GPUtil.getGPUs()\n"
        "n = cards()[0].id if cards() else 4",
        "import GPUtil\nwhile not os.getcwd():\n    time.sleep(1)\n"
        "n = 8 if GPUtil.getGPUs() else 4",
        "import GPUtil\nn = 4\nwhile GPUtil.getGPUs():\n    time.sleep(1)",
        "import GPUtil\nn = 4\nfor card in GPUtil.getGPUs():\n    print(card.name)",
    ],
)
def test_code_that_finds_no_card_is_not_told_of_one(project, install, code):
    install(MONITORS)
    project.write("main.py", f"{START}{code}\nprint(n)\n")
    files = project.files()
    assert on_cpu(project.path)[:2] == ("4\n", "")
    project.devport("fix")
    assert project.files() == files
    assert not [place for place in project.places() if place.endswith(("DP702", "DP304"))]


@pytest.mark.parametrize(
    "code",
    [
        "n = 4 + len(GPUtil.getGPUs())",
        "def first():\n    return GPUtil.getGPUs()[0]\nn = 4\n"
        "print(end='' * len(GPUtil.getGPUs()))",
        "n = 0\nwhile n < 4:\n    if GPUtil.getAvailable():\n        break\n    n += 1\n"
        "    time.sleep(0)",
    ],
)
def test_an_idle_card_is_unsafe_where_no_failure_is_shown(project, install, code):
    install(MONITORS)
    project.write("main.py", f"{START}import GPUtil\n{code}\nprint(n)\n")
    assert_is_left(project, "4\n", "unless the code copes with finding no card")


@pytest.mark.needs_unix("a shell")
@pytest.mark.parametrize(
    "code",
    [
        f"def free():\n    os.system('{QUERY} >tmp')\n"
        "    return np.argmax([int(row) for row in open('tmp', 'r').readlines()])\nn = free()",
        f"out, _ = subprocess.Popen('{QUERY}', shell=True, stdout=-1).communicate()\n"
        "n = min(int(row) for row in out.decode().strip().split('\\n')) - 81920",
        "import GPUtil\nwhile not GPUtil.getAvailable():\n    time.sleep(1)\nn = 0",
        "import GPUtil\nwhile True:\n    ids = GPUtil.getAvailable()\n    if len(ids) > 0:\n"
        "        break\n    time.sleep(1)\nn = ids[0]",
        "import GPUtil\nn = GPUtil.getFirstAvailable()[0]",
        f"n = np.argmax([int(row) for row in os.popen('{QUERY}').read().split('\\n') if row])",
        f"n = sorted(range(len({ROWS})))[-1]",
        "import pynvml\npynvml.nvmlInit()\ntry:\n    n = pynvml.nvmlDeviceGetCount() - 1\n"
        "except pynvml.NVMLError:\n    n = 4",
    ],
)
def test_code_that_cannot_do_without_a_card_gets_one(project, install, code):
    install(MONITORS)
    project.write("main.py", f"{START}{code}\nprint(n)\n")
    assert project.devport("fix").exit_code == 0
    assert on_cpu(project.path)[:2] == ("0\n", "")


@pytest.mark.needs_unix("a shell")
@pytest.mark.parametrize(
    ("made", "printed"),
    [
        ("note(torch.ones(2))", "[2]"),
        ("torch.zeros(len(note(torch.ones(2)))).cuda()", "[2]"),
        ("torch.empty(1 << 30, 1024, free).to(device)", "[]"),
    ],
)
def test_only_a_bare_allocation_is_taken_for_a_reservation(project, made, printed):
    code = f"""
        import os, torch
        free, seen, device = int({ROWS}[0]), [], torch.ones(1).device
        def note(x):
            seen.append(len(x))
            return x
        x = {made}
        del x
        print(seen)
    """
    project.write("main.py", code)
    assert project.devport("fix").exit_code == 0
    assert on_cpu(project.path)[:2] == (f"{printed}\n", "")


def test_a_deleted_tensor_leads_to_no_check_before_a_gpu_is_chosen(project):
    code = f"""
        import os, torch
        sample = torch.ones(2)
        del sample
        def free():
            return int({ROWS}[0])
        os.environ["CUDA_VISIBLE_DEVICES"] = "1"
        print(torch.cuda.device_count())
    """
    project.write("main.py", code)
    assert project.devport("fix").exit_code == 0 and "or_idle_card" in project.read("main.py")
    assert on_gpu(project.path)[:2] == ("1\n", "")


@pytest.mark.needs_unix("a shell")
@pytest.mark.parametrize(
    ("use", "printed"), [("free()[0]", 81920), ("free()[0] if free() else 4", 4)]
)
def test_an_answer_is_followed_into_other_files(project, use, printed):
    project.write("cards.py", f"import os\ndef free():\n    return [int(r) for r in {ROWS}]\n")
    project.write("main.py", f"import torch\nfrom cards import free\nprint({use})\n")
    assert project.devport("fix").exit_code == 0
    assert on_cpu(project.path)[:2] == (f"{printed}\n", "")


@pytest.fixture
def compiler(monkeypatch):
    """It has no `nvcc`, and builds `twice` from anything else."""

    def load(name, sources, cuda_sources=None, **options):
        if cuda_sources or any(source.endswith(".cu") for source in sources):
            raise OSError("CUDA_HOME environment variable is not set")
        return SimpleNamespace(twice=lambda x: 2 * x)

    monkeypatch.setattr(cpp_extension, "load", load)
    monkeypatch.setattr(cpp_extension, "load_inline", load)


LOAD = "import os, torch\nfrom torch.utils.cpp_extension import load, load_inline\n"
LOAD += "gpu, files = torch.cuda.is_available(), ['op.cpp']\n"
UNSURE = "unless it builds without CUDA"


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("if gpu:\n    files += ['op.cu']\nop = load('op', files, extra_cuda_cflags=['-O2'])", ""),
        ("kernels = ['op.cu']\nif gpu:\n    files.extend(kernels)\nop = load('op', files)", ""),
        ("op = load('op', ['op.cpp', 'op.cu'] if gpu else files, with_cuda=gpu)", ""),
        ("op = load_inline('op', 'code', cuda_sources='kernel' if gpu else None)", ""),
        ("if os.getenv('NVCC'):\n    files.append('op.cu')\nop = load('op', files)", UNSURE),
        ("both = ['op.cpp', 'op.cu']\nif not gpu:\n    both.pop()\nop = load('op', both)", UNSURE),
        ("op = load('op', [f for f in ('op.cpp', 'op.cu') if gpu or 'cpp' in f])", UNSURE),
        ("try:\n    op = load('op', ['op.cu'])\nexcept IOError:\n    op = load('op', files)", ""),
    ],
)
def test_an_extension_that_builds_for_the_cpu_is_still_built(project, compiler, code, message):
    project.write("main.py", f"{LOAD}{code}\nprint(op.twice(2))\n")
    assert_is_left(project, "4\n", message)
    project.devport("fix", "--unsafe-fixes")
    assert on_cpu(project.path)[:2] == ("4\n", "")


@pytest.mark.parametrize(
    "code",
    [
        "files += [os.path.join('src', 'op.cu')]\nop = load('op', files)",
        "op = load('op', [os.path.join('src', name) for name in ['op.cpp', 'op.cu']])",
        "kernel = 'code'\nop = load_inline('op', 'code', kernel)",
    ],
)
def test_an_extension_that_always_needs_nvcc_is_left_out(project, compiler, code):
    project.write("main.py", f"{LOAD}{code}\nprint(op.twice(2) if gpu else 4)\n")
    assert "CUDA_HOME" in on_cpu(project.path).error
    assert project.devport("fix").exit_code == 0
    assert on_cpu(project.path)[:2] == ("4\n", "")


@pytest.mark.parametrize(
    "code",
    [
        "try:\n    found = [CUDAExtension('gpu', ['op.cu'])]\nexcept EnvironmentError:\n    pass",
        "try:\n    a = 1\n    b = 2\n    c = 3\n    found = [CUDAExtension('gpu', ['op.cu'])]\n"
        "except Exception:\n    pass",
        "if os.getenv('NVCC'):\n    one = CUDAExtension('gpu', ['op.cu'])\n    found = [one]",
    ],
)
def test_a_setup_script_keeps_its_extension_for_the_cpu(project, monkeypatch, code):
    monkeypatch.setattr("torch.utils.cpp_extension.CUDA_HOME", None)
    start = "import os\nfrom torch.utils.cpp_extension import CppExtension as Cpp, CUDAExtension\n"
    start += "def setup(ext_modules):\n    print(ext_modules[0].name)\n"
    script = f"{start}found = [Cpp('cpu', ['op.cpp'])]\n{code}\nsetup(ext_modules=found)\n"
    project.write("setup.py", script)
    assert on_cpu(project.path, "setup.py")[:2] == ("cpu\n", "")
    project.devport("fix")
    assert on_cpu(project.path, "setup.py")[:2] == ("cpu\n", "")


def test_a_check_that_there_is_a_card_is_reported(project):
    project.write("main.py", f"{START}rows = {ROWS}\nassert len(rows) > 0\n")
    assert [place[-5:] for place in project.places()] == ["DP705"]


def test_a_build_script_may_have_any_name(project):
    script = "from torch.utils.cpp_extension import CUDAExtension as Ext\nExt('fastop', ['a.cu'])\n"
    project.write("build_ops.py", script)
    project.write("main.py", "import torch\nimport fastop\nprint(1)\nfastop.go(torch.ones(1))\n")
    assert {"main.py:2 DP702", "main.py:4 DP710"} <= set(project.places())


ATTEND = "def flash_attn_func(q, k, v):\n    return 2 * v\n"
ATTENDS = "q = torch.ones(1, 2, 1, 8)\nprint(flash_attn_func(q, q, q).sum().item())\n"


@pytest.mark.parametrize(
    ("path", "imports"),
    [
        ("flash_attn.py", "from flash_attn import flash_attn_func"),
        ("flash_attn/core.py", "from flash_attn.core import flash_attn_func"),
        ("own_cuda.py", "import own_cuda\nflash_attn_func = own_cuda.flash_attn_func"),
        ("own.py", "import own\nsys.modules['flash_attn'] = own\nfrom flash_attn import *"),
        *(
            ("own.py", f"import own\n{code}\nfrom flash_attn import *")
            for code in (
                "for name in ('flash_attn', 'other'):\n    sys.modules[name] = own",
                "NAMES = ['flash_attn']\nfor name in NAMES:\n    sys.modules[name] = own",
                "def shim(name):\n    sys.modules[name] = own\nshim('flash_attn')",
                "def put(key):\n    sys.modules[key] = own\n"
                "def shim(name):\n    put(name)\nshim('flash_attn')",
                "NAMES = ['flash_attn']\ndef shim(key):\n    sys.modules[key] = own\n"
                "for name in NAMES:\n    shim(name)",
            )
        ),
    ],
)
def test_the_projects_own_module_is_not_replaced(project, path, imports):
    project.write("models/__init__.py", "")
    project.write(f"models/{path}", ATTEND)
    project.write("main.py", f"import sys, torch\nsys.path.append('models')\n{imports}\n{ATTENDS}")
    assert_is_left(project, "32.0\n")


def test_a_wrapper_that_is_named_like_its_package_does_not_hide_it(project):
    project.write("models/__init__.py", "")
    project.write("models/flash_attn.py", "from flash_attn import flash_attn_func\n")
    project.write("main.py", f"import torch\nfrom flash_attn import flash_attn_func\n{ATTENDS}")
    assert "main.py:2 DP702" in project.places()


def test_another_entry_of_the_table_of_modules_hides_no_package(project):
    loader = "def keep(module):\n    sys.modules[module.__name__] = module\nKIND = 'flash_attn'\n"
    imports = "import sys, torch\nfrom flash_attn import flash_attn_func\n"
    project.write("main.py", f"{imports}{loader}{ATTENDS}")
    assert "main.py:2 DP702" in project.places()


XFORMERS = """
    def twice(x): return 2 * x
    def memory_efficient_attention(q, k, v): raise NotImplementedError("No operator found")
"""
OPTION = "parser = argparse.ArgumentParser()\nparser.add_argument('--fused', action='store_true')\n"
OPTION += "args = parser.parse_args(os.environ['OPTIONS'].split())\n"


@pytest.mark.parametrize(
    ("imports", "holder"),
    [
        ("import xformers.ops as xops", "xops."),
        ("from xformers.ops import memory_efficient_attention, twice", ""),
        ("try:\n    import xformers.ops as xops\nexcept ImportError:\n    xops = None", "xops."),
    ],
)
def test_what_an_installed_package_does_on_the_cpu_stays(
    project, install, monkeypatch, imports, holder
):
    install({"xformers/__init__.py": "", "xformers/ops.py": XFORMERS})
    monkeypatch.setenv("OPTIONS", "--fused")
    code = f"if args.fused:\n    print({holder}twice(2))\nq = torch.ones(1, 2, 1, 8)\n"
    code += f"print({holder}memory_efficient_attention(q, q, q).sum().item())\n"
    project.write("main.py", f"import argparse, os, torch\n{imports}\n{OPTION}{code}")
    assert on_cpu(project.path).output == "4\n"
    project.devport("fix")
    assert on_cpu(project.path)[:2] == ("4\n16.0\n", "")


@pytest.mark.parametrize(
    "code",
    [
        "try:\n    from xformers.ops import twice\n    FAST = True\nexcept ImportError:\n"
        "    FAST = False\nprint(twice(2) if FAST else 0)",
        "from other_cuda import twice\nprint(twice(2))",
    ],
)
def test_an_unknown_function_of_an_installed_package_is_still_called(project, install, code):
    install({"xformers/__init__.py": "", "xformers/ops.py": XFORMERS, "other_cuda.py": XFORMERS})
    project.write("main.py", f"import torch\n{code}\n")
    project.devport("fix")
    assert on_cpu(project.path)[:2] == ("4\n", "")
