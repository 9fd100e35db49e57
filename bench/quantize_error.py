#!/usr/bin/env python3
"""Compares cria's encoders with ggml's, type by type, on rows of a real model's matrices.

Rows are cut to a multiple of 256 columns, so that every type is tried on every kind of matrix. A
figure is the geometric mean over the matrices of cria's weighted squared error over ggml's.
"""

import argparse
import ctypes
import subprocess
import tempfile
from pathlib import Path

import gguf
import numpy as np

TYPES = (
    "q8_0 q6_k q5_1 q5_k q5_0 q4_1 q4_k q4_0 iq4_nl iq4_xs mxfp4 q3_k iq3_s iq3_xxs q2_k iq2_s "
    "iq2_xs iq2_xxs"
)
Tensors = dict[str, np.ndarray]


def read(path: Path) -> dict[str, gguf.ReaderTensor]:
    return {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}


def write(path: Path, tensors: Tensors) -> Path:
    writer = gguf.GGUFWriter(path, "sample")
    for name, values in tensors.items():
        writer.add_tensor(name, values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def ggml_round_trip(
    library: ctypes.CDLL, name: str, rows: np.ndarray, weights: np.ndarray | None
) -> np.ndarray:
    type = gguf.GGMLQuantizationType[name.upper()]
    if weights is None and library.ggml_quantize_requires_imatrix(type) & 1:
        weights = np.ones(rows.shape[1], np.float32)
    packed = np.zeros(gguf.quant_shape_to_byte_shape(rows.shape, type), np.uint8)
    library.ggml_quantize_chunk(
        type,
        *(ctypes.c_void_p(array.ctypes.data) for array in (rows, packed)),
        *map(ctypes.c_int64, (0, *rows.shape)),
        None if weights is None else ctypes.c_void_p(weights.ctypes.data),
    )
    return np.asarray(gguf.dequantize(packed, type))


def take_sample(options: argparse.Namespace) -> tuple[Tensors, Tensors]:
    """Rows, and the importance matrix's entries for them."""
    model, importance = read(options.model), read(options.imatrix)
    names = [name for name in model if f"{name}.in_sum2" in importance]
    names = [name for name in names if model[name].data.ndim == 2 and model[name].shape[0] >= 256]
    rows, entries = {}, {}
    for name in names[:: options.stride]:
        tensor = model[name]
        columns = int(tensor.shape[0]) // 256 * 256
        some = tensor.data[:: max(1, len(tensor.data) // options.rows)][: options.rows]
        rows[name] = gguf.dequantize(some, tensor.tensor_type)[:, :columns].copy()
        entries[f"{name}.in_sum2"] = np.array(importance[f"{name}.in_sum2"].data.ravel()[:columns])
        entries[f"{name}.counts"] = np.array(importance[f"{name}.counts"].data.ravel())
    return rows, entries


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a 16-bit GGUF file")
    parser.add_argument("--imatrix", type=Path, required=True)
    parser.add_argument("--ggml", required=True, help="libggml-base.so")
    parser.add_argument("--cria", default="build/cria")
    parser.add_argument("--stride", type=int, default=11, help="take every so many matrices")
    parser.add_argument("--rows", type=int, default=8, help="of each matrix")
    options = parser.parse_args()
    library, (rows, entries) = ctypes.CDLL(options.ggml), take_sample(options)

    print(f"{len(rows)} matrices\n\n| Type | Without | With |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        source, out = write(Path(folder, "rows.gguf"), rows), Path(folder, "out.gguf")
        imatrix = write(Path(folder, "imatrix.gguf"), entries)
        for type in TYPES.split():
            cells = []
            for guided in (False, True):
                flags = ["--tensor-type", f".={type}"] + ["--imatrix", str(imatrix)] * guided
                command = [options.cria, "quantize", str(source), str(out), "F32", "1", *flags]
                subprocess.run(command, check=True, capture_output=True)
                ratios = []
                for name, tensor in read(out).items():
                    means = entries[f"{name}.in_sum2"] / entries[f"{name}.counts"]
                    ours = gguf.dequantize(tensor.data, tensor.tensor_type)
                    theirs = ggml_round_trip(library, type, rows[name], means if guided else None)
                    weights = means if guided else 1
                    errors = [(weights * (got - rows[name]) ** 2).sum() for got in (ours, theirs)]
                    ratios.append(errors[0] / errors[1])
                cells.append(f"{np.exp(np.mean(np.log(ratios))):.2f}")
            print(f"| `{type}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
