def test_lists_every_request_and_carries_it_out(folder):
    folder.add_program("cuda_requests.py")
    outcome = folder.verify("--keep-going", "python", "cuda_requests.py")
    assert outcome.named("cuda_requests.py") == folder.marked("cuda_requests.py")
    assert "Traceback" not in outcome.stderr
    assert outcome.status == 1


def test_finds_what_lint_cannot_see(folder):
    folder.write("config.yaml", "where: cuda:0")
    folder.write("site-packages/library.py", "def place(x):\n    return x.cuda()")
    folder.write(
        "train.py",
        """
        import sys, torch, yaml
        sys.path.append("site-packages")
        import library
        config = yaml.safe_load(open("config.yaml"))
        a = torch.ones(2).cuda()
        b = torch.ones(2).to(config["where"])
        c = getattr(torch.ones(2), "cu" + "da")()
        d = library.place(torch.ones(2))
        print((a + b + c + d).sum().item())
        open("missing")
        """,
    )
    outcome = folder.verify("--keep-going", "python", "train.py")
    assert (outcome.status, outcome.stdout) == (1, "8.0\n")
    assert list(outcome.named("train.py")) == [5, 6, 7, 8]
    _, move, _, by_name, in_library = outcome.stderr.split("\ntrain.py:")
    assert "not known to lint" not in move
    assert "not known to lint" in by_name
    assert "library.py:2: return x.cuda()" in in_library
    assert "the list may be incomplete, as the command failed at train.py:10" in outcome.stderr
