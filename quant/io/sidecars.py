"""Parameters that quant cannot read, whose codes would lose their meaning in a join."""

import re

from quant.core.dtypes import CODES
from quant.io.stored import DATA, Tensors

CODE_DTYPES = (*CODES, "int32", "uint32")
# What some libraries add to a weight's name for its codes.
CODE_ENDING = re.compile(r"((\._data)+|[_:]qdata|[_:]int_data|_packed|_blocks)$")
AFTER_THE_NAME = [
    separator + word
    for separator in ("_", ".", "._", ":")
    for word in (
        "scale", "scales", "scale_inv", "scale_and_zero", "global_scale", "zero_point", "shift",
        "absmax", "g_idx",
    )
]  # fmt: skip
# Beside the codes in their module: bitsandbytes, torchao, GPTQ, AWQ, MLX and HQQ.
IN_THE_MODULE = {
    "weight": ["SCB", "_weight_scale", "scale", "scales", "biases"],
    "qweight": ["scales", "qzeros", "g_idx"],
    "qzeros": ["scales"],
    "W_q": ["scale", "zero"],
}


def unread_parameters(name: str, tensors: Tensors) -> list[str]:
    """What looks like the parameters of codes that load as a plain array."""
    stored = tensors.get(name)
    if stored is None or stored.convention or stored.parts[DATA].dtype not in CODE_DTYPES:
        return []
    module, dot, leaf = name.rpartition(".")
    stem = CODE_ENDING.sub("", name)
    candidates = [start + end for start in (name, stem) for end in AFTER_THE_NAME]
    candidates += [module + dot + other for other in IN_THE_MODULE.get(leaf, ())]
    candidates += [f"{stem}_shape"] * name.endswith("_packed")
    return [other for other in dict.fromkeys(candidates) if other in tensors]
