"""The atlas as a table of ops by dtypes."""

DTYPES = {
    "float32": "f32", "float64": "f64", "float16": "f16", "bfloat16": "bf16",
    "int64": "i64", "int32": "i32", "int16": "i16", "int8": "i8", "uint8": "u8", "bool": "bool",
    "complex64": "c64", "complex128": "c128", "complex32": "c32",
    "uint16": "u16", "uint32": "u32", "uint64": "u64",
    "float8_e4m3fn": "e4", "float8_e4m3fnuz": "e4z", "float8_e5m2": "e5", "float8_e5m2fnuz": "e5z",
}  # fmt: skip
"""Each dtype's column heading, the most used first."""
