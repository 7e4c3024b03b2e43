"""No fix starts the GPU's driver before a program has chosen its GPU, or forked its workers."""

import textwrap

import pytest

from machines import on_cpu, on_gpu

CHOOSE = """
    import os
    def choose(gpu):
        os.environ["CUDA_VISIBLE_DEVICES"] = gpu
    def begin():
        choose("1")
    """
PICK = """
    import torch
    def pick():
        return torch.device("cuda")
    def wrapper():
        return pick()
    """
MAIN = """
def main():
    device = {}
    print(torch.ones(1).to(device).item(), torch.cuda.device_count())
if __name__ == "__main__":
    main()
"""


def write_callers(project, count, module, call):
    for number in range(count):
        project.write(f"a{number}.py", f"import {module}\ndef f():\n    return {module}.{call}\n")
    return "import torch, model, util\n" + "".join(f"import a{n}\n" for n in range(count))


def assert_same_on_gpu(project):
    before = on_gpu(project.path)
    assert before.output and not before.error, before.error
    project.devport("fix")
    after = on_gpu(project.path)
    assert (after.output, after.error) == (before.output, ""), project.read("main.py")
    return before.output


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize(("module", "call"), [("model", "pick()"), ("util", "choose('0')")])
def test_a_wrapper_hides_no_order_among_many_callers(project, monkeypatch, module, call, is_large):
    if is_large:
        monkeypatch.setattr("devport.index.project.LARGE_PROGRAM", 5)
    project.write("util.py", CHOOSE)
    project.write("model.py", PICK)
    imports = write_callers(project, 13, module, call)
    project.write("main.py", imports + MAIN.format("model.wrapper()\n    util.begin()"))
    assert assert_same_on_gpu(project) == "1.0 1\n"


def test_a_long_chain_of_calls_hides_no_order(project):
    project.write("util.py", CHOOSE)
    links = "".join(f"def f{n + 1}():\n    return f{n}()\n" for n in range(60))
    first = "import torch, util\ndef f0():\n    return torch.device('cuda')\n"
    project.write("main.py", first + links + MAIN.format("f60()\n    util.begin()"))
    assert assert_same_on_gpu(project) == "1.0 1\n"


def test_a_check_that_surely_comes_later_is_written_among_many_callers(project):
    project.write("util.py", CHOOSE)
    project.write("model.py", PICK)
    imports = write_callers(project, 13, "model", "pick()")
    project.write("main.py", imports + MAIN.format("util.begin()\n    device = model.wrapper()"))
    assert assert_same_on_gpu(project) == "1.0 1\n"
    assert "is_available" in project.read("model.py")
    assert on_cpu(project.path).output == "1.0 0\n"


HELPERS = """
    import torch
    def pad(batch):
        return float(torch.tensor(batch).cuda().sum())
    class Padder:
        def __call__(self, batch):
            return self.pad(batch)
        def pad(self, batch):
            return pad(batch)
    """
WORKERS = {
    "a function": "DataLoader(range(4), 4, num_workers=1, collate_fn=helpers.pad)",
    "by position": "DataLoader(range(4), 4, False, None, None, 1, helpers.pad)",
    "unpacked": "DataLoader(range(4), 4, **dict(num_workers=1, collate_fn=helpers.pad))",
    "an object": "DataLoader(range(4), 4, num_workers=1, collate_fn=helpers.Padder())",
    "a method": "DataLoader(range(4), 4, num_workers=1, collate_fn=helpers.Padder().pad)",
    "a transform": "DataLoader(Numbers(helpers.pad), num_workers=1)",
    "a device": "DataLoader(range(4), 4, num_workers=1, collate_fn=move)",
}


@pytest.mark.parametrize("name", WORKERS)
def test_a_loader_is_known_by_what_it_is_given(project, name):
    project.write("helpers.py", HELPERS)
    code = f"""
        import torch, helpers
        from torch.utils.data import DataLoader
        where = "cuda"
        def move(batch):
            return float(torch.tensor(batch).to(where).sum())
        class Numbers:
            def __init__(self, step):
                self.step = step
            def __len__(self):
                return 1
            def __getitem__(self, index):
                return self.step([1, 2, 3])
        if __name__ == "__main__":
            print([float(total) for total in {WORKERS[name]}])
        """
    project.write("main.py", code)
    assert assert_same_on_gpu(project) == "[6.0]\n"
    assert on_cpu(project.path).output == "[6.0]\n"


def test_a_loader_forks_when_it_is_iterated(project):
    project.write("helpers.py", HELPERS)
    body = """
        loader = DataLoader(range(4), 4, num_workers=1, collate_fn=helpers.pad)
        device = torch.device("cuda")
        print(torch.tensor(list(loader)).to(device).item())
        """
    start = "import torch, helpers\nfrom torch.utils.data import DataLoader\n"
    guarded = textwrap.indent(textwrap.dedent(body), "    ")
    project.write("main.py", f"{start}if __name__ == '__main__':{guarded}")
    assert assert_same_on_gpu(project) == "6.0\n"


def test_a_process_forks_when_it_is_started(project):
    code = """
        import multiprocessing, torch
        def work():
            print(torch.ones(1).to(torch.device("cuda")).item(), flush=True)
        def main():
            child = multiprocessing.Process(target=work)
            device = torch.device("cuda")
            child.start()
            child.join()
            print(torch.ones(1).to(device).item(), child.exitcode)
        if __name__ == "__main__":
            main()
        """
    project.write("main.py", code)
    assert assert_same_on_gpu(project) == "1.0\n1.0 0\n"
    assert on_cpu(project.path).output == "1.0\n1.0 0\n"


def test_a_name_alone_does_not_make_a_function_a_workers(project):
    code = """
        import torch
        from torch.utils.data import DataLoader
        def NAME(batch):
            return torch.tensor(batch).cuda()
        def total(batch):
            return sum(batch)
        if __name__ == "__main__":
            print(NAME(list(DataLoader(range(4), 4, num_workers=1, collate_fn=total))))
        """
    ports = set()
    for name in ("collate_results", "gather"):
        project.write("main.py", code.replace("NAME", name))
        assert project.devport("fix").exit_code == 0
        ports.add(project.read("main.py").replace(name, "NAME"))
    assert len(ports) == 1
