/* The numbers of LiteRT's schema: operators, their options, and element types. */
#pragma once

#include "base/qc-tensor.h"

#define TFL_MAX_OPTIONS 8

/* clang-format off */
typedef enum {
  TFL_ADD = 0, TFL_AVERAGE_POOL_2D = 1, TFL_CONCATENATION = 2, TFL_CONV_2D = 3,
  TFL_DEPTHWISE_CONV_2D = 4, TFL_DEPTH_TO_SPACE = 5, TFL_DEQUANTIZE = 6, TFL_FLOOR = 8,
  TFL_FULLY_CONNECTED = 9, TFL_L2_NORMALIZATION = 11, TFL_LOGISTIC = 14, TFL_MAX_POOL_2D = 17,
  TFL_MUL = 18, TFL_RELU = 19, TFL_RELU_N1_TO_1 = 20, TFL_RELU6 = 21, TFL_RESHAPE = 22,
  TFL_RESIZE_BILINEAR = 23, TFL_SOFTMAX = 25, TFL_SPACE_TO_DEPTH = 26, TFL_TANH = 28,
  TFL_CUSTOM = 32, TFL_PAD = 34, TFL_GATHER = 36, TFL_BATCH_TO_SPACE_ND = 37,
  TFL_SPACE_TO_BATCH_ND = 38, TFL_TRANSPOSE = 39, TFL_MEAN = 40, TFL_SUB = 41, TFL_DIV = 42,
  TFL_SQUEEZE = 43, TFL_STRIDED_SLICE = 45, TFL_EXP = 47, TFL_TOPK_V2 = 48, TFL_SPLIT = 49,
  TFL_LOG_SOFTMAX = 50, TFL_CAST = 53, TFL_PRELU = 54, TFL_MAXIMUM = 55, TFL_ARG_MAX = 56,
  TFL_MINIMUM = 57, TFL_LESS = 58, TFL_NEG = 59, TFL_PADV2 = 60, TFL_GREATER = 61,
  TFL_GREATER_EQUAL = 62, TFL_LESS_EQUAL = 63, TFL_SELECT = 64, TFL_SLICE = 65, TFL_SIN = 66,
  TFL_TRANSPOSE_CONV = 67, TFL_TILE = 69, TFL_EXPAND_DIMS = 70, TFL_EQUAL = 71, TFL_NOT_EQUAL = 72,
  TFL_LOG = 73, TFL_SUM = 74, TFL_SQRT = 75, TFL_RSQRT = 76, TFL_SHAPE = 77, TFL_POW = 78,
  TFL_ARG_MIN = 79, TFL_REDUCE_PROD = 81, TFL_REDUCE_MAX = 82, TFL_PACK = 83, TFL_LOGICAL_OR = 84,
  TFL_LOGICAL_AND = 86, TFL_LOGICAL_NOT = 87, TFL_UNPACK = 88, TFL_REDUCE_MIN = 89,
  TFL_FLOOR_DIV = 90, TFL_SQUARE = 92, TFL_FILL = 94, TFL_FLOOR_MOD = 95, TFL_RANGE = 96,
  TFL_RESIZE_NEAREST_NEIGHBOR = 97, TFL_LEAKY_RELU = 98, TFL_SQUARED_DIFFERENCE = 99,
  TFL_MIRROR_PAD = 100, TFL_ABS = 101, TFL_SPLIT_V = 102, TFL_CEIL = 104, TFL_ADD_N = 106,
  TFL_GATHER_ND = 107, TFL_COS = 108, TFL_ELU = 111, TFL_QUANTIZE = 114, TFL_ROUND = 116,
  TFL_HARD_SWISH = 117, TFL_SELECT_V2 = 123, TFL_DENSIFY = 124, TFL_BATCH_MATMUL = 126,
  TFL_BROADCAST_TO = 130, TFL_GELU = 150, TFL_RELU_0_TO_1 = 152, TFL_SIGN = 158,
  TFL_N_CODES = 162,
} TflCode;

/* The slots of the options that have several. Every window starts with the same three. */
enum { TFL_WINDOW_PADDING, TFL_WINDOW_STRIDE_W, TFL_WINDOW_STRIDE_H };
enum { TFL_CONV_ACTIVATION = 3, TFL_CONV_DILATION_W, TFL_CONV_DILATION_H };
enum { TFL_DEPTHWISE_MULTIPLIER = 3, TFL_DEPTHWISE_ACTIVATION, TFL_DEPTHWISE_DILATION_W,
       TFL_DEPTHWISE_DILATION_H };
enum { TFL_POOL_WIDTH = 3, TFL_POOL_HEIGHT, TFL_POOL_ACTIVATION };
enum { TFL_DENSE_ACTIVATION, TFL_DENSE_WEIGHTS_FORMAT, TFL_DENSE_KEEP_AXES };
enum { TFL_CONCAT_AXIS, TFL_CONCAT_ACTIVATION };
enum { TFL_GATHER_AXIS, TFL_GATHER_BATCH_AXES };
enum { TFL_PACK_COUNT, TFL_PACK_AXIS };
enum { TFL_SLICE_BEGIN_MASK, TFL_SLICE_END_MASK, TFL_SLICE_ELLIPSIS_MASK, TFL_SLICE_NEW_AXIS_MASK,
       TFL_SLICE_SHRINK_MASK, TFL_SLICE_END_IS_OFFSET };
enum { TFL_BILINEAR_ALIGN_CORNERS = 2, TFL_BILINEAR_HALF_PIXEL };
enum { TFL_NEAREST_ALIGN_CORNERS, TFL_NEAREST_HALF_PIXEL };

typedef enum { TFL_PADDING_SAME, TFL_PADDING_VALID } TflPadding;
typedef enum { TFL_FUSED_NONE, TFL_FUSED_RELU, TFL_FUSED_RELU_N1_TO_1, TFL_FUSED_RELU6,
               TFL_N_FUSED } TflFused;
/* clang-format on */

typedef struct {
  const char *name;
  int options_tag;
  /* A letter for each slot: a Byte, a Word of 32 bits, a word that is 1 if absent, or a Vector of
   * words. A dash is a slot that is no longer used. NULL for an operator that qcore lacks. */
  const char *options;
  int int8_version; /* 0 if qcore writes it only in float */
  const char *onnx; /* the operator that computes the same, if there is one */
} TflSchema;

/* Never NULL; the name is NULL for a code that is newer than this table. */
const TflSchema *tfl_schema_get(TflCode code);
gboolean tfl_schema_find_onnx(const char *onnx, TflCode *code);

/* The bounds of each fused activation. */
extern const float tfl_fused_bounds[TFL_N_FUSED][2];

/* QC_DTYPE_UNKNOWN and -1 for a type that the other side lacks. */
QcDType tfl_dtype_from_code(guint code);
int tfl_dtype_to_code(QcDType dtype);

/* An option that is a float, as the word that holds it, and back. */
gint32 tfl_word_from_float(float number);
float tfl_word_to_float(gint32 word);
