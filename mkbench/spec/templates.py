"""Spells the name of a C++ template instance, for a Launch's `kernel`."""


def instance(template: str, *arguments: bool | int | str) -> str:
    """Return a name such as `gemm::Config<64, true>`. A string argument is C++ source."""
    spelled = (str(each).lower() if isinstance(each, bool) else str(each) for each in arguments)
    return f"{template}<{', '.join(spelled)}>"
