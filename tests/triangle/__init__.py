"""Tiny models on which transformers, cria and llama.cpp must agree.

To add a family, write families/NAME.py with a list CASES (see case.py), then run

    python tests/reference/triangle_logits.py CASE...    # needs PyTorch; records transformers
    python tests/reference/triangle_hashes.py CASE...    # records the bits that cria gives

and commit what they write in tests/data/triangle. The tests find the cases by themselves.
"""

import importlib
import pkgutil

from . import families
from .case import Case

CASES: dict[str, Case] = {
    case.name: case
    for module in pkgutil.iter_modules(families.__path__)
    for case in importlib.import_module(f"{families.__name__}.{module.name}").CASES
}
