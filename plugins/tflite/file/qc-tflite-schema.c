#include "qc-tflite-schema.h"

#include <math.h>

/* clang-format off */
static const TflSchema schemas[TFL_N_CODES] = {
    [TFL_ABS] = {"ABS", 78, "", 0, "Abs"},
    [TFL_ADD] = {"ADD", 11, "b", 2, "Add"},
    [TFL_ADD_N] = {"ADD_N", 82, "", 0, "Sum"},
    [TFL_ARG_MAX] = {"ARG_MAX", 40, "b", 2, "ArgMax"},
    [TFL_ARG_MIN] = {"ARG_MIN", 57, "b", 2, "ArgMin"},
    [TFL_AVERAGE_POOL_2D] = {"AVERAGE_POOL_2D", 5, "bwwwwb", 2, "AveragePool"},
    [TFL_BATCH_MATMUL] = {"BATCH_MATMUL", 101, "bb", 0, NULL},
    [TFL_BATCH_TO_SPACE_ND] = {"BATCH_TO_SPACE_ND", 24, "", 0, NULL},
    [TFL_BROADCAST_TO] = {"BROADCAST_TO", 104, "", 0, "Expand"},
    [TFL_CAST] = {"CAST", 37, "", 0, "Cast"},
    [TFL_CEIL] = {"CEIL", 0, "", 0, "Ceil"},
    [TFL_CONCATENATION] = {"CONCATENATION", 10, "wb", 2, NULL},
    [TFL_CONV_2D] = {"CONV_2D", 1, "bwwb11", 3, NULL},
    [TFL_COS] = {"COS", 84, "", 0, "Cos"},
    [TFL_CUSTOM] = {"CUSTOM", 0, "", 0, NULL},
    [TFL_DENSIFY] = {"DENSIFY", 99, "", 0, NULL},
    [TFL_DEPTH_TO_SPACE] = {"DEPTH_TO_SPACE", 94, "w", 2, "DepthToSpace"},
    [TFL_DEPTHWISE_CONV_2D] = {"DEPTHWISE_CONV_2D", 2, "bwwwb11", 3, NULL},
    [TFL_DEQUANTIZE] = {"DEQUANTIZE", 0, "", 2, NULL},
    [TFL_DIV] = {"DIV", 29, "b", 0, "Div"},
    [TFL_ELU] = {"ELU", 0, "", 0, "Elu"},
    [TFL_EQUAL] = {"EQUAL", 53, "", 0, "Equal"},
    [TFL_EXP] = {"EXP", 33, "", 0, "Exp"},
    [TFL_EXPAND_DIMS] = {"EXPAND_DIMS", 52, "", 0, NULL},
    [TFL_FILL] = {"FILL", 68, "", 0, NULL},
    [TFL_FLOOR] = {"FLOOR", 0, "", 0, "Floor"},
    [TFL_FLOOR_DIV] = {"FLOOR_DIV", 65, "", 0, NULL},
    [TFL_FLOOR_MOD] = {"FLOOR_MOD", 72, "", 0, NULL},
    [TFL_FULLY_CONNECTED] = {"FULLY_CONNECTED", 8, "bbb", 4, NULL},
    [TFL_GATHER] = {"GATHER", 23, "ww", 2, NULL},
    [TFL_GATHER_ND] = {"GATHER_ND", 83, "", 0, NULL},
    [TFL_GELU] = {"GELU", 116, "b", 2, NULL},
    [TFL_GREATER] = {"GREATER", 44, "", 0, "Greater"},
    [TFL_GREATER_EQUAL] = {"GREATER_EQUAL", 45, "", 0, "GreaterOrEqual"},
    [TFL_HARD_SWISH] = {"HARD_SWISH", 0, "", 1, NULL},
    [TFL_L2_NORMALIZATION] = {"L2_NORMALIZATION", 12, "b", 0, NULL},
    [TFL_LEAKY_RELU] = {"LEAKY_RELU", 75, "w", 1, NULL},
    [TFL_LESS] = {"LESS", 41, "", 0, "Less"},
    [TFL_LESS_EQUAL] = {"LESS_EQUAL", 46, "", 0, "LessOrEqual"},
    [TFL_LOG] = {"LOG", 0, "", 0, "Log"},
    [TFL_LOG_SOFTMAX] = {"LOG_SOFTMAX", 36, "", 0, "LogSoftmax"},
    [TFL_LOGICAL_AND] = {"LOGICAL_AND", 62, "", 0, "And"},
    [TFL_LOGICAL_NOT] = {"LOGICAL_NOT", 63, "", 0, "Not"},
    [TFL_LOGICAL_OR] = {"LOGICAL_OR", 60, "", 0, "Or"},
    [TFL_LOGISTIC] = {"LOGISTIC", 0, "", 2, "Sigmoid"},
    [TFL_MAX_POOL_2D] = {"MAX_POOL_2D", 5, "bwwwwb", 2, "MaxPool"},
    [TFL_MAXIMUM] = {"MAXIMUM", 39, "", 2, "Max"},
    [TFL_MEAN] = {"MEAN", 27, "b", 2, "ReduceMean"},
    [TFL_MINIMUM] = {"MINIMUM", 39, "", 2, "Min"},
    [TFL_MIRROR_PAD] = {"MIRROR_PAD", 77, "b", 2, NULL},
    [TFL_MUL] = {"MUL", 21, "b", 2, "Mul"},
    [TFL_NEG] = {"NEG", 42, "", 0, "Neg"},
    [TFL_NOT_EQUAL] = {"NOT_EQUAL", 54, "", 0, NULL},
    [TFL_PACK] = {"PACK", 59, "ww", 0, NULL},
    [TFL_PAD] = {"PAD", 22, "", 2, NULL},
    [TFL_PADV2] = {"PADV2", 43, "", 2, NULL},
    [TFL_POW] = {"POW", 56, "", 0, "Pow"},
    [TFL_PRELU] = {"PRELU", 0, "", 1, "PRelu"},
    [TFL_QUANTIZE] = {"QUANTIZE", 0, "", 1, NULL},
    [TFL_RANGE] = {"RANGE", 73, "", 0, "Range"},
    [TFL_REDUCE_MAX] = {"REDUCE_MAX", 27, "b", 2, "ReduceMax"},
    [TFL_REDUCE_MIN] = {"REDUCE_MIN", 27, "b", 2, "ReduceMin"},
    [TFL_REDUCE_PROD] = {"REDUCE_PROD", 27, "b", 0, "ReduceProd"},
    [TFL_RELU] = {"RELU", 0, "", 2, NULL},
    [TFL_RELU6] = {"RELU6", 0, "", 2, NULL},
    [TFL_RELU_0_TO_1] = {"RELU_0_TO_1", 0, "", 1, NULL},
    [TFL_RELU_N1_TO_1] = {"RELU_N1_TO_1", 0, "", 1, NULL},
    [TFL_RESHAPE] = {"RESHAPE", 17, "v", 1, NULL},
    [TFL_RESIZE_BILINEAR] = {"RESIZE_BILINEAR", 15, "--bb", 2, NULL},
    [TFL_RESIZE_NEAREST_NEIGHBOR] = {"RESIZE_NEAREST_NEIGHBOR", 74, "bb", 2, NULL},
    [TFL_ROUND] = {"ROUND", 0, "", 0, "Round"},
    [TFL_RSQRT] = {"RSQRT", 0, "", 0, NULL},
    [TFL_SELECT] = {"SELECT", 47, "", 0, NULL},
    [TFL_SELECT_V2] = {"SELECT_V2", 98, "", 0, "Where"},
    [TFL_SHAPE] = {"SHAPE", 55, "b", 0, NULL},
    [TFL_SIGN] = {"SIGN", 123, "", 0, "Sign"},
    [TFL_SIN] = {"SIN", 0, "", 0, "Sin"},
    [TFL_SLICE] = {"SLICE", 48, "", 2, NULL},
    [TFL_SOFTMAX] = {"SOFTMAX", 9, "w", 2, "Softmax"},
    [TFL_SPACE_TO_BATCH_ND] = {"SPACE_TO_BATCH_ND", 25, "", 0, NULL},
    [TFL_SPACE_TO_DEPTH] = {"SPACE_TO_DEPTH", 19, "w", 2, "SpaceToDepth"},
    [TFL_SPLIT] = {"SPLIT", 35, "w", 0, NULL},
    [TFL_SPLIT_V] = {"SPLIT_V", 79, "w", 0, NULL},
    [TFL_SQRT] = {"SQRT", 0, "", 0, "Sqrt"},
    [TFL_SQUARE] = {"SQUARE", 66, "", 0, NULL},
    [TFL_SQUARED_DIFFERENCE] = {"SQUARED_DIFFERENCE", 76, "", 0, NULL},
    [TFL_SQUEEZE] = {"SQUEEZE", 30, "v", 0, NULL},
    [TFL_STRIDED_SLICE] = {"STRIDED_SLICE", 32, "wwwwwb", 2, NULL},
    [TFL_SUB] = {"SUB", 28, "b", 2, "Sub"},
    [TFL_SUM] = {"SUM", 27, "b", 2, "ReduceSum"},
    [TFL_TANH] = {"TANH", 0, "", 2, "Tanh"},
    [TFL_TILE] = {"TILE", 51, "", 3, "Tile"},
    [TFL_TOPK_V2] = {"TOPK_V2", 34, "", 0, NULL},
    [TFL_TRANSPOSE] = {"TRANSPOSE", 26, "", 2, NULL},
    [TFL_TRANSPOSE_CONV] = {"TRANSPOSE_CONV", 49, "bwwb", 2, NULL},
    [TFL_UNPACK] = {"UNPACK", 64, "ww", 0, NULL},

    /* These are only named, in refusals. */
    [7].name = "EMBEDDING_LOOKUP", [10].name = "HASHTABLE_LOOKUP", [12].name = "L2_POOL_2D",
    [13].name = "LOCAL_RESPONSE_NORMALIZATION", [15].name = "LSH_PROJECTION", [16].name = "LSTM",
    [24].name = "RNN", [27].name = "SVDF", [29].name = "CONCAT_EMBEDDINGS", [30].name = "SKIP_GRAM",
    [31].name = "CALL", [33].name = "EMBEDDING_LOOKUP_SPARSE",
    [35].name = "UNIDIRECTIONAL_SEQUENCE_RNN", [44].name = "UNIDIRECTIONAL_SEQUENCE_LSTM",
    [46].name = "BIDIRECTIONAL_SEQUENCE_RNN", [51].name = "DELEGATE",
    [52].name = "BIDIRECTIONAL_SEQUENCE_LSTM", [68].name = "SPARSE_TO_DENSE",
    [80].name = "FAKE_QUANT", [85].name = "ONE_HOT", [91].name = "REDUCE_ANY",
    [93].name = "ZEROS_LIKE", [103].name = "UNIQUE", [105].name = "REVERSE_V2",
    [109].name = "WHERE", [110].name = "RANK", [112].name = "REVERSE_SEQUENCE",
    [113].name = "MATRIX_DIAG", [115].name = "MATRIX_SET_DIAG", [118].name = "IF",
    [119].name = "WHILE", [120].name = "NON_MAX_SUPPRESSION_V4",
    [121].name = "NON_MAX_SUPPRESSION_V5", [122].name = "SCATTER_ND", [125].name = "SEGMENT_SUM",
    [128].name = "CUMSUM", [129].name = "CALL_ONCE", [131].name = "RFFT2D", [132].name = "CONV_3D",
    [133].name = "IMAG", [134].name = "REAL", [135].name = "COMPLEX_ABS", [136].name = "HASHTABLE",
    [137].name = "HASHTABLE_FIND", [138].name = "HASHTABLE_IMPORT", [139].name = "HASHTABLE_SIZE",
    [140].name = "REDUCE_ALL", [141].name = "CONV_3D_TRANSPOSE", [142].name = "VAR_HANDLE",
    [143].name = "READ_VARIABLE", [144].name = "ASSIGN_VARIABLE", [145].name = "BROADCAST_ARGS",
    [146].name = "RANDOM_STANDARD_NORMAL", [147].name = "BUCKETIZE", [148].name = "RANDOM_UNIFORM",
    [149].name = "MULTINOMIAL", [151].name = "DYNAMIC_UPDATE_SLICE",
    [153].name = "UNSORTED_SEGMENT_PROD", [154].name = "UNSORTED_SEGMENT_MAX",
    [155].name = "UNSORTED_SEGMENT_SUM", [156].name = "ATAN2", [157].name = "UNSORTED_SEGMENT_MIN",
    [159].name = "BITCAST", [160].name = "BITWISE_XOR", [161].name = "RIGHT_SHIFT",
};
/* clang-format on */

const float tfl_fused_bounds[TFL_N_FUSED][2] = {
    [TFL_FUSED_NONE] = {-INFINITY, INFINITY},
    [TFL_FUSED_RELU] = {0, INFINITY},
    [TFL_FUSED_RELU_N1_TO_1] = {-1, 1},
    [TFL_FUSED_RELU6] = {0, 6},
};

static const QcDType dtypes[] = {
    [0] = QC_DTYPE_FLOAT32, [1] = QC_DTYPE_FLOAT16, [2] = QC_DTYPE_INT32, [3] = QC_DTYPE_UINT8,
    [4] = QC_DTYPE_INT64,   [6] = QC_DTYPE_BOOL,    [7] = QC_DTYPE_INT16, [9] = QC_DTYPE_INT8,
};

const TflSchema *
tfl_schema_get(TflCode code)
{
  static const TflSchema unknown = {0};

  return (guint)code < TFL_N_CODES ? &schemas[code] : &unknown;
}

gboolean
tfl_schema_find_onnx(const char *onnx, TflCode *code)
{
  for (*code = 0; *code < TFL_N_CODES; ++*code)
    if (g_strcmp0(schemas[*code].onnx, onnx) == 0)
      return TRUE;
  return FALSE;
}

QcDType
tfl_dtype_from_code(guint code)
{
  return code < G_N_ELEMENTS(dtypes) ? dtypes[code] : QC_DTYPE_UNKNOWN;
}

int
tfl_dtype_to_code(QcDType dtype)
{
  for (guint code = 0; dtype != QC_DTYPE_UNKNOWN && code < G_N_ELEMENTS(dtypes); code++)
    if (dtypes[code] == dtype)
      return (int)code;
  return -1;
}

gint32
tfl_word_from_float(float number)
{
  gint32 word;

  memcpy(&word, &number, sizeof word);
  return word;
}

float
tfl_word_to_float(gint32 word)
{
  float number;

  memcpy(&number, &word, sizeof number);
  return number;
}
