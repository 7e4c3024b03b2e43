"""What a port writes in the place of a package that needs a GPU, in plain torch."""

from devport_codemods.templates.helper import Helper


def fallback(name: str, code: str, *uses: Helper, imports: tuple[str, ...] = ("torch",)) -> Helper:
    needed = tuple(each for each in imports if f"{{{each}}}" in code)
    return Helper((name,), code, needed, "device_utils", uses=uses, is_always_shared=True)
