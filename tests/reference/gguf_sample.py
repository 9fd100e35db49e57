"""Writes tests/data/sample.gguf with the `gguf` package: a key of every kind, and three tensors."""

from pathlib import Path

import gguf
import numpy as np

writer = gguf.GGUFWriter(Path(__file__).parents[1] / "data" / "sample.gguf", "sample")
writer.add_custom_alignment(64)
writer.add_uint8("u8", 255)
writer.add_int8("i8", -128)
writer.add_uint16("u16", 65535)
writer.add_int16("i16", -32768)
writer.add_uint32("u32", 2**32 - 1)
writer.add_int32("i32", -(2**31))
writer.add_uint64("u64", 2**40)
writer.add_int64("i64", -(2**40))
writer.add_float32("f32", 0.25)
writer.add_float64("f64", 0.1)
writer.add_bool("bool", True)
writer.add_array("strings", ["año", "", "a\0b"])
writer.add_array("numbers", [3, -1, 4])
writer.add_tensor("vector", np.array([1.5, -2, 3], np.float32))
writer.add_tensor("cube", np.arange(24, dtype=np.float16).reshape(2, 3, 4))
blocks = np.arange(32 * 34).astype(np.uint8).reshape(16, 68)
writer.add_tensor("blocks", blocks, raw_dtype=gguf.GGMLQuantizationType.Q8_0)
writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
