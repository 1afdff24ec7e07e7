#include "qc-paddle-pir-ops.h"

/* clang-format off */
#define X_AND_Y {{.slot = "X"}, {.slot = "Y"}}
#define CONVOLUTION \
  {{.slot = "Input"}, {.slot = "Filter"}, {.attribute = "output_size"}}, .output = "Output"
#define RESIZE {{.slot = "X"}, {.slot = "OutSize"}, {.slot = "SizeTensor"}, {.slot = "Scale"}}
#define REDUCTION {{.slot = "X"}, {.attribute = "dim"}}, .renamed = {{"keepdim", "keep_dim"}}
#define SLICE_BOUNDS {.slot = "Input"}, {"StartsTensorList", "starts"}, {"EndsTensorList", "ends"}
/* clang-format on */

/* These have one operand, and have kept their names and attributes. */
static const char *const unchanged[] = {
    "abs",         "assign", "channel_shuffle", "elu",  "erf",   "exp",     "gelu", "log",
    "log_softmax", "mish",   "pixel_shuffle",   "relu", "relu6", "sigmoid", "silu", "softmax",
    "sqrt",        "square", "swish",           "tanh", NULL};

static const PdPirOp changed[] = {
    {"add", "elementwise_add", .operands = X_AND_Y},
    {"add_n", "sum", .operands = {{.slot = "X"}}},
    {"argmax", "arg_max", .operands = {{.slot = "X"}, {.attribute = "axis"}}},
    {"batch_norm",
     .operands = {{.slot = "X"},
                  {.slot = "Mean"},
                  {.slot = "Variance"},
                  {.slot = "Scale"},
                  {.slot = "Bias"}},
     .output = "Y", .renamed = {{"data_format", "data_layout"}}},
    {"bilinear_interp", "bilinear_interp_v2", .operands = RESIZE},
    {"cast", .operands = {{.slot = "X"}}, .renamed = {{"dtype", "out_dtype"}}},
    {"clip", .operands = {{.slot = "X"}, {"Min", "min"}, {"Max", "max"}}},
    {"concat", .operands = {{.slot = "X"}, {.attribute = "axis"}}},
    {"conv2d", .operands = CONVOLUTION},
    {"conv2d_transpose", .operands = CONVOLUTION},
    {"depthwise_conv2d", .operands = CONVOLUTION},
    {"depthwise_conv2d_transpose", .operands = CONVOLUTION},
    {"divide", "elementwise_div", .operands = X_AND_Y},
    {"dropout", .operands = {{.slot = "X"}, {.slot = "Seed"}, {.attribute = "dropout_prob"}},
     .renamed = {{"mode", "dropout_implementation"}, {"p", "dropout_prob"}}},
    {"elementwise_pow", .operands = X_AND_Y},
    {"flatten", "flatten_contiguous_range", .operands = {{.slot = "X"}}},
    {"floor_divide", "elementwise_floordiv", .operands = X_AND_Y},
    {.name = "full", .type = "fill_constant"},
    {"full_with_tensor", "fill_constant",
     .operands = {{.slot = "ValueTensor"}, {"ShapeTensorList", "shape"}}},
    {"hardsigmoid", "hard_sigmoid", .operands = {{.slot = "X"}}},
    {"hardswish", "hard_swish", .operands = {{.slot = "X"}}},
    {"layer_norm", .operands = {{.slot = "X"}, {.slot = "Scale"}, {.slot = "Bias"}}, .output = "Y"},
    {"leaky_relu", .operands = {{.slot = "X"}}, .renamed = {{"negative_slope", "alpha"}}},
    {"matmul", "matmul_v2", .operands = X_AND_Y,
     .renamed = {{"transpose_x", "trans_x"}, {"transpose_y", "trans_y"}}},
    {"max", "reduce_max", .operands = REDUCTION},
    {"maximum", "elementwise_max", .operands = X_AND_Y},
    {"mean", "reduce_mean", .operands = {{.slot = "X"}, {.attribute = "dim"}},
     .renamed = {{"keepdim", "keep_dim"}, {"axis", "dim"}}},
    {"minimum", "elementwise_min", .operands = X_AND_Y},
    {"multiply", "elementwise_mul", .operands = X_AND_Y},
    {"nearest_interp", "nearest_interp_v2", .operands = RESIZE},
    {"pad3d", .operands = {{.slot = "X"}, {.attribute = "paddings"}},
     .renamed = {{"pad_value", "value"}}},
    {"pool2d", .operands = {{.slot = "X"}, {.attribute = "ksize"}}},
    {"pow", .operands = {{.slot = "X"}}, .renamed = {{"y", "factor"}}},
    {"prelu", .operands = {{.slot = "X"}, {.slot = "Alpha"}}},
    {"reshape", "reshape2", .operands = {{.slot = "X"}, {"ShapeTensor", "shape"}}},
    {"scale", .operands = {{.slot = "X"}, {"ScaleTensor", "scale"}}},
    {"shape", .operands = {{.slot = "Input"}}},
    {"shape64", "shape", .operands = {{.slot = "Input"}}},
    {"slice", .operands = {SLICE_BOUNDS}},
    {"split", .operands = {{.slot = "X"}, {.attribute = "sections"}, {.attribute = "axis"}}},
    {"split_with_num", "split", .operands = {{.slot = "X"}, {.attribute = "axis"}}},
    {"squeeze", "squeeze2", .operands = {{.slot = "X"}, {.attribute = "axes"}}},
    {"stack", .operands = {{.slot = "X"}}, .output = "Y"},
    {"strided_slice", .operands = {SLICE_BOUNDS, {"StridesTensorList", "strides"}}},
    {"subtract", "elementwise_sub", .operands = X_AND_Y},
    {"sum", "reduce_sum", .operands = REDUCTION},
    {"transpose", "transpose2", .operands = {{.slot = "X"}}, .renamed = {{"perm", "axis"}}},
    {"unsqueeze", "unsqueeze2", .operands = {{.slot = "X"}, {.attribute = "axes"}}},
};

const PdPirOp *
pd_pir_op_find(const char *name)
{
  static const PdPirOp unary = {.operands = {{.slot = "X"}}};

  for (guint i = 0; i < G_N_ELEMENTS(changed); i++)
    if (g_str_equal(changed[i].name, name))
      return &changed[i];
  return g_strv_contains(unchanged, name) ? &unary : NULL;
}
