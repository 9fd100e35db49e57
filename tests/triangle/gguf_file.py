"""Reads, changes and rewrites a small GGUF file, with the gguf package."""

import gguf
import numpy as np

Kind, Type = gguf.GGUFValueType, gguf.GGMLQuantizationType


def save(writer):
    """Writes all that a gguf.GGUFWriter has been given."""
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


class File:
    """`keys` maps names, less the architecture's prefix, to values. `tensors` maps names to f32
    arrays, the contiguous axis last. `types` and `bytes` say how the file stores them."""

    def __init__(self, path):
        reader = gguf.GGUFReader(path)
        fields = {name: f for name, f in reader.fields.items() if not name.startswith("GGUF.")}
        self.architecture = fields.pop("general.architecture").contents()
        fields = {name.removeprefix(f"{self.architecture}."): f for name, f in fields.items()}
        self.keys = {name: field.contents() for name, field in fields.items()}
        self.kinds = {name: field.types for name, field in fields.items()}
        self.types = {t.name: t.tensor_type.name.lower() for t in reader.tensors}
        self.bytes = {t.name: t.data.tobytes() for t in reader.tensors}
        self.tensors = {
            t.name: np.array(
                t.data if t.tensor_type == Type.I32 else gguf.dequantize(t.data, t.tensor_type)
            )
            for t in reader.tensors
        }

    def write(self, path, packed=None):
        """Writes every tensor as f32, except those that `packed` maps to a type id and bytes."""
        writer = gguf.GGUFWriter(path, self.architecture)
        for name, value in self.keys.items():
            own = not name.startswith(("general.", "tokenizer.", "prism."))
            kinds = self.kinds.get(name, [Kind.get_type(value)])
            writer.add_key_value(f"{self.architecture}.{name}" if own else name, value, *kinds)
        for name, values in self.tensors.items():
            if packed and name in packed:
                id, data = packed[name]
                writer.add_tensor(name, data.view(np.int8), raw_shape=values.shape, raw_dtype=id)
            else:
                writer.add_tensor(name, np.ascontiguousarray(values))
        save(writer)
        return path
