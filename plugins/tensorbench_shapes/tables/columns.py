"""These are the usual names of columns, from DeepBench, cuDNN, PyTorch, CUTLASS and BLAS.

Each table maps our name for a column to its other names, which have spaces between them.
"""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

COMMON_COLUMNS = {
    "label": "name",
    "set": "",
    "dtype": "data_type precision prec element_type",
    "out_type": "out_dtype output_dtype output_type otype",
    "compute_type": "compute_dtype accum accumulator accumulator_type acc_type acc_dtype",
    "alpha": "",
    "beta": "",
    "bias": "has_bias use_bias bias_vector",
    "activation": "activation_type act epilogue",
}
PRODUCT_COLUMNS = {
    **COMMON_COLUMNS,
    "m": "",
    "n": "",
    "k": "",
    "batch": "b l bs batches batch_count batch_size num_batches",
    "a_t": "ta trans_a transpose_a a_transpose a_transposed a_trans op_a",
    "b_t": "tb trans_b transpose_b b_transpose b_transposed b_trans op_b",
    "layout": "trans transpose",
    "a_order": "order_a a_layout layout_a",
    "b_order": "order_b b_layout layout_b",
    "out_order": "order_c c_layout layout_c",
    "in_type": "in_dtype input_dtype input_type",
    "a_type": "a a_dtype dtype_a type_a",
    "b_type": "b_dtype dtype_b type_b",
    "c_type": "c c_dtype dtype_c type_c",
    "out_type": f"d d_type d_dtype {COMMON_COLUMNS['out_type']}",
    **{f"ld{matrix}": "" for matrix in "abcd"},
    **{f"stride_{matrix}": f"batch_stride_{matrix}" for matrix in "abcd"},
    **{f"scale_{matrices}": "" for matrices in (*"abcde", "ab")},
    "amax_d": "",
    "shuffled_a": "swizzle_a",
    "shuffled_b": "swizzle_b b_preshuffle",
    "grouped": "grouped_gemm",
    "groups": "g group group_count num_groups",
    "operation_kind": "",
    "gemm_kind": "",
}
LAYER_COLUMNS = {
    **COMMON_COLUMNS,
    "n": "b bs batch batch_size minibatch",
    "c": "ic ci c_in channels in_channels input_channels",
    "k": "oc co c_out filters num_filters out_channels output_channels",
    "d": "depth in_d in_depth input_depth",
    "h": "ih hi height in_h h_in input_h in_height input_height",
    "w": "iw wi width in_w w_in input_w in_width input_width",
    "filter_size": "kernel_size ksize",
    "filter_d": "t kt kd fd fil_d kernel_d filter_depth kernel_depth",
    "filter_h": "r kh fh fil_h kernel_h filter_height kernel_height s_filter_height",
    "filter_w": "s kw fw fil_w kernel_w filter_width kernel_width r_filter_width",
    "out_d": "z od output_d output_depth",
    "out_h": "p oh ho h_out output_h output_height",
    "out_w": "q ow wo w_out output_w output_width",
    "pad": "padding",
    "pad_d": "pd pad_t padding_d",
    "pad_h": "ph h_pad padding_h vertical_padding",
    "pad_w": "pw w_pad padding_w horizontal_padding",
    "stride": "strides",
    "stride_d": "stride_t conv_stride_d",
    "stride_h": "u sh h_stride conv_stride_h vertical_stride",
    "stride_w": "v sw w_stride conv_stride_w horizontal_stride",
    "dilation": "dil dilations dilation_rate",
    "dilation_d": "dil_d dil_t dilation_t",
    "dilation_h": "dil_h",
    "dilation_w": "dil_w",
    "groups": "g group group_count num_groups",
    "layout": "data_format memory_format tensor_format",
    "direction": "dir conv_kind",
    "conv_mode": "",
    "padding_mode": "pad_mode",
    "transposed": "",
    "x_type": "in_dtype input_dtype input_type",
    "w_type": "weight_dtype filter_dtype",
}

KERNEL = re.compile("operation|kernel_?name|solution(_name|_index)?|solidx")
"""This matches the columns that say which kernel a tuner tried."""

CHANGES_PROBLEM = re.compile(
    r"pad|stride|dilat|group|trans(?!form|lat|fer)|batch|precision|layout|major|bias|scal(e|ing)"
    r"|quant|spars|depth|expert|head|conj|dtype|(^|_)(dil|ld[a-e]|bits)(_|$)|^(d[dhw]|[a-hj-z])$"
)
"""An unknown column is refused if its name matches this, or is that of a dtype."""

DESCRIBES_PROBLEM = re.compile(
    r"nc?d?hwc?|[nt]{2}|(row|col|column)(_?major)?|fwd|fprop|[dw]grad|forward"
    r"|(bwd|backward)(_(data|filter|weights?))?"
    r"|(conv_?)?transposed?(_?conv)?(\dd)?|deconv(olution|\dd)?|depthwise(_?conv(\dd)?)?"
)
"""An unknown column is also refused if one of its cells matches this, or holds a dtype."""

HARMLESS = re.compile(
    r"(^|_)(time|[mun]s(ec)?|latency|[gt]?flops|speedup|overhead|throughput|notes?|comments?)(_|$)"
    r"|^((bias|aux|scale|e)_type|bias_source|stagger_k_stride|runtime_input_\w+|enable_sm\w+)$"
)
"""An unknown column whose name matches this is never refused. It is a measurement, a tuning knob,
or a detail of something that another column turns on.
"""


def snake_case(heading: str) -> str:
    """Return a heading in lower case with underscores, so that `Filter W` gives `filter_w`.

    A number such as `[0]:`, which hipBLASLt puts before its header, is dropped.
    """
    return "_".join(re.findall(r"[^\W_]+", re.sub(r"^\[\d+\]", "", heading.lower())))


@dataclass(frozen=True)
class Kind:
    """A kind of table, of convolutions or of products, has its own set of columns."""

    title: str
    sizes: tuple[str, ...]
    """These are the columns that it must have."""

    spellings: Mapping[str, str]
    dtype_columns: Mapping[str, str]
    """These headings mean another column where a cell holds a dtype: `B` is a batch or a matrix."""

    def column(self, heading: str) -> str | None:
        """Return our name for a heading, or None if it is unknown.

        A heading may leave out the underscores, or add a remark in brackets.
        """
        heading = unicodedata.normalize("NFKC", heading)
        without_remark = re.sub(r"(?<=.)[(\[].*", "", heading, flags=re.DOTALL)
        for name in map(snake_case, (heading, without_remark)):
            if column := self._columns.get(name) or self._columns.get(name.replace("_", "")):
                return column
        return None

    def missing(self, columns: list[str | None]) -> list[str]:
        """Return the required columns that are not among these."""
        implied = ("filter_w", "filter_h") if "filter_size" in columns else ()
        return [size for size in self.sizes if size not in (*columns, *implied)]

    @cached_property
    def _columns(self) -> dict[str, str]:
        exact = {
            name: column
            for column, others in self.spellings.items()
            for name in (column, *others.split())
        }
        return {name.replace("_", ""): column for name, column in exact.items()} | exact


LAYERS = Kind(
    "convolutions",
    ("w", "h", "c", "n", "k", "filter_w", "filter_h"),
    LAYER_COLUMNS,
    {"type": "dtype", "activation": "x_type", "filter": "w_type", "output": "out_type"},
)
PRODUCTS = Kind(
    "matrix products", ("m", "n", "k"), PRODUCT_COLUMNS, {"type": "dtype", "b": "b_type"}
)
KINDS = LAYERS, PRODUCTS
