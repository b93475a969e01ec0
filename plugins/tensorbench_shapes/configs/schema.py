"""These are the messages and enums of nvidia_libs_test's files."""

from tensorbench_shapes.textproto import Schema

ALGORITHMS = {
    "FWD": [
        "IMPLICIT_GEMM",
        "IMPLICIT_PRECOMP_GEMM",
        "GEMM",
        "DIRECT",
        "FFT",
        "FFT_TILING",
        "WINOGRAD",
        "WINOGRAD_NONFUSED",
    ],
    "BWD_DATA": ["0", "1", "FFT", "FFT_TILING", "WINOGRAD", "WINOGRAD_NONFUSED"],
    "BWD_FILTER": ["0", "1", "FFT", "3", "WINOGRAD", "WINOGRAD_NONFUSED", "FFT_TILING"],
}
"""These are each direction's algorithms, in the order of their numbers."""

DATA_TYPES = {
    "DATA_FLOAT": "float32",
    "DATA_DOUBLE": "float64",
    "DATA_HALF": "float16",
    "DATA_BFLOAT16": "bfloat16",
}
FORMATS = {"TENSOR_NCHW": "nchw", "TENSOR_NHWC": "nhwc"}

ENUMS = {
    "Mode": ["CONVOLUTION", "CROSS_CORRELATION"],
    "DataType": [
        "DATA_FLOAT",
        "DATA_DOUBLE",
        "DATA_HALF",
        "DATA_INT8",
        "DATA_INT32",
        "DATA_INT8x4",
        "DATA_BFLOAT16",
    ],
    "Format": [*FORMATS, "TENSOR_NCHW_VECT_C"],
    "Math": ["DEFAULT_MATH", "TENSOR_OP_MATH"],
    "Direction": [f"CONVOLUTION_{name}" for name in ("DIRECTION_UNSPECIFIED", *ALGORITHMS)],
    **{
        direction: [f"CONVOLUTION_{direction}_ALGO_{name}" for name in names]
        for direction, names in ALGORITHMS.items()
    },
}

MESSAGES = {
    "Tensor": "dimension:int32[] data_type:DataType? format:Format? stride:int64[]",
    "Convolution": """
        pad:int32[] filter_stride:int32[] dilation:int32[] compute_mode:DataType? mode:Mode?
        math_type:Math? group_count:int32""",
    "Config": """
        input:Tensor filter:Tensor convolution:Convolution output:Tensor
        one_minus_alpha:double beta:double workspace_limit:uint64? label:string
        fwd_algo:FWD| bwd_data_algo:BWD_DATA| bwd_filter_algo:BWD_FILTER|
        all_algos:Direction| find_algo:Direction|""",
    "Test": "reference:Config test:Config[] values_lower_bound:double values_upper_bound:double?",
    "Tests": "convolution_test:Test[]",
    "Benchmarks": "convolution_benchmark:Config[]",
}

SCHEMA = Schema(MESSAGES, ENUMS)
