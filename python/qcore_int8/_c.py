"""The functions of libqcore and GLib that this package calls, as their headers declare them.

A result of the type `Pointer` belongs to another object, which must be kept while it is used.
"""

from ctypes import POINTER, Structure, c_double, c_float, c_int, c_int64, c_size_t, c_uint, c_uint64
from ctypes import c_char_p as Text
from ctypes import c_void_p as Pointer

from ._ffi import Memory, Object, Strings, declare, declare_failing, owned

MAX_RANK = 8
NEEDS_CHECK = 1 << 2
NO_CLASS = -1
MASK_VOID = 255
DATA_IMAGES, DATA_TENSORS, DATA_VIDEO = range(3)
TASK_NONE, TASK_CLASSIFY, TASK_DETECT, TASK_SEGMENT, TASK_EMBED = range(5)


class Shape(Structure):
    _fields_ = [("rank", c_int), ("dims", c_int64 * MAX_RANK)]


Bytes = owned("g_bytes_unref")
Image = owned("qc_image_unref")
List = owned("g_ptr_array_unref")
Mapping = owned("qc_image_mapping_free")
NpyReader = owned("qc_npy_reader_free")
Preprocess = owned("qc_preprocess_unref")
Results = owned("qc_results_unref")
Statistics = owned("qc_statistics_unref")
Tensor = owned("qc_tensor_unref")

Bool = c_int
Sizes = POINTER(c_int64)
Tensors = Pointer, c_size_t

# GLib
bytes_new = declare("g_bytes_new", Bytes, Text, c_size_t)
cancellable_new = declare("g_cancellable_new", Object)
cancellable_cancel = declare("g_cancellable_cancel", None, Pointer)
cancellable_get_current = declare("g_cancellable_get_current", Pointer)
cancellable_push_current = declare("g_cancellable_push_current", None, Pointer)
cancellable_pop_current = declare("g_cancellable_pop_current", None, Pointer)
param_spec_get_name = declare("g_param_spec_get_name", Text, Pointer)
param_spec_get_blurb = declare("g_param_spec_get_blurb", Text, Pointer)

# Options
object_set_text = declare_failing("qc_object_set_text", Bool, Pointer, Text, Text)
param_spec_list_choices = declare("qc_param_spec_list_choices", Memory, Pointer)
type_copy_properties = declare("qc_type_copy_properties", List, c_size_t, c_int)
preprocess_options_get_type = declare("qc_preprocess_options_get_type", c_size_t)
quantizer_get_type = declare("qc_quantizer_get_type", c_size_t)

# Models
model_load = declare_failing("qc_model_load", Object, Text)
model_with_name = declare("qc_model_with_name", Object, Pointer, Text)
model_with_outputs = declare_failing("qc_model_with_outputs", Object, Pointer, Text)
model_with_input_shape = declare_failing("qc_model_with_input_shape", Object, Pointer, Text)
model_with_ports_of = declare_failing("qc_model_with_ports_of", Object, Pointer, Pointer)
model_with_decoder = declare("qc_model_with_decoder", Object, Pointer, Pointer)
model_with_ports_of = declare_failing("qc_model_with_ports_of", Object, Pointer, Pointer)
model_with_preprocess = declare("qc_model_with_preprocess", Object, Pointer, Pointer)
model_with_statistics = declare_failing("qc_model_with_statistics", Object, Pointer, Pointer)
model_get_name = declare("qc_model_get_name", Text, Pointer)
model_get_files = declare("qc_model_get_files", Pointer, Pointer)
model_get_input = declare("qc_model_get_input", Pointer, Pointer, c_uint)
model_get_output = declare("qc_model_get_output", Pointer, Pointer, c_uint)
model_get_n_inputs = declare("qc_model_get_n_inputs", c_uint, Pointer)
model_get_n_outputs = declare("qc_model_get_n_outputs", c_uint, Pointer)
model_get_n_samples = declare("qc_model_get_n_samples", c_uint64, Pointer)
model_get_metadata = declare("qc_model_get_metadata", Text, Pointer, Text)
model_get_statistics = declare("qc_model_get_statistics", Pointer, Pointer)
model_get_preprocess = declare("qc_model_get_preprocess", Pointer, Pointer)
model_get_warnings = declare("qc_model_get_warnings", Pointer, Pointer)
model_is_quantized = declare("qc_model_is_quantized", Bool, Pointer)
model_describe = declare_failing("qc_model_describe", Memory, Pointer)
model_summarize = declare("qc_model_summarize", Memory, Pointer)
tensor_info_get_name = declare("qc_tensor_info_get_name", Text, Pointer)
tensor_info_get_dtype = declare("qc_tensor_info_get_dtype", c_int, Pointer)
tensor_info_get_dims = declare("qc_tensor_info_get_dims", Sizes, Pointer, POINTER(c_size_t))
dtype_name = declare("qc_dtype_name", Text, c_int)

# Files
file_check_writable = declare_failing("qc_file_check_writable", Bool, Text)
file_write = declare_failing("qc_file_write", Bool, Text, Text, c_size_t)
file_is_same = declare("qc_file_is_same", Bool, Text, Text)
exporter_find = declare_failing("qc_exporter_find", Object, Text, Text)
exporter_set_option = declare_failing("qc_exporter_set_option", Bool, Pointer, Text, Text)
exporter_check = declare_failing("qc_exporter_check", Bool, Pointer, Pointer, Text, Text)
exporter_takes_folder = declare("qc_exporter_takes_folder", Bool, Pointer)
exporter_write = declare_failing("qc_exporter_write", Bool, Pointer, Pointer, Text, Text)
exporter_get_needs = declare("qc_exporter_get_needs", c_int, Pointer)
exporter_get_platform = declare("qc_exporter_get_platform", Text, Pointer)

# Data
data_kind_detect = declare("qc_data_kind_detect", c_int, Text)
count_samples = declare("qc_count_samples", c_int64, Pointer, POINTER(Shape), POINTER(Shape))
npy_reader_open = declare_failing("qc_npy_reader_open", NpyReader, Text)
npy_reader_fit = declare("qc_npy_reader_fit", None, Pointer, Pointer)
npy_reader_get_n_samples = declare("qc_npy_reader_get_n_samples", c_int64, Pointer)
npy_reader_read = declare_failing("qc_npy_reader_read", Tensor, Pointer, c_int64)
dataset_open_split = declare_failing("qc_dataset_open_split", Object, Text, Text, Text)
dataset_append = declare("qc_dataset_append", None, Pointer, Pointer)
dataset_shard = declare_failing("qc_dataset_shard", Bool, Pointer, Text)
dataset_shuffle = declare("qc_dataset_shuffle", None, Pointer, c_uint)
dataset_get_length = declare("qc_dataset_get_length", c_uint, Pointer)
dataset_get_path = declare("qc_dataset_get_path", Text, Pointer, c_uint)
dataset_get_label = declare("qc_dataset_get_label", c_int, Pointer, c_uint)
dataset_get_class_names = declare("qc_dataset_get_class_names", Strings, Pointer)
dataset_read = declare_failing("qc_dataset_read", Bytes, Pointer, c_uint)
dataset_load_truth = declare_failing(
    "qc_dataset_load_truth", Bool, Pointer, c_uint, c_int, c_int, c_int, POINTER(Results)
)

# Images
image_new = declare_failing("qc_image_new", Image, Text, c_int, c_int, c_size_t, Pointer)
image_decode = declare_failing("qc_image_decode", Image, Pointer, Bool)
image_get_width = declare("qc_image_get_width", c_int, Pointer)
image_get_height = declare("qc_image_get_height", c_int, Pointer)
image_get_file_bits = declare("qc_image_get_file_bits", c_int, Pointer)
preprocess_new = declare("qc_preprocess_new", Preprocess)
preprocess_set = declare_failing("qc_preprocess_set", Bool, Pointer, Text, Text)
preprocess_to_string = declare("qc_preprocess_to_string", Memory, Pointer)
preprocess_resolve = declare_failing(
    "qc_preprocess_resolve", Preprocess, Pointer, Pointer, Pointer, POINTER(Bool)
)
preprocessor_new = declare_failing("qc_preprocessor_new", Object, Pointer)
preprocessor_run = declare_failing("qc_preprocessor_run", Tensor, Pointer, Pointer)
image_mapping_new = declare_failing("qc_image_mapping_new", Mapping, Pointer, c_int, c_int)
image_mapping_new_for_tensor = declare("qc_image_mapping_new_for_tensor", Mapping, Pointer, Pointer)
image_mapping_get_image_size = declare(
    "qc_image_mapping_get_image_size", None, Pointer, POINTER(c_int), POINTER(c_int)
)

# Quantization
statistics_load = declare_failing("qc_statistics_load", Statistics, POINTER(Text))
statistics_get_preprocess = declare("qc_statistics_get_preprocess", Pointer, Pointer)
statistics_get_range = declare(
    "qc_statistics_get_range", Bool, Pointer, Text, POINTER(c_float), POINTER(c_float)
)
calibrator_new = declare_failing("qc_calibrator_new", Object, Pointer, Text, c_uint, c_int)
calibrator_keep_samples = declare("qc_calibrator_keep_samples", None, Pointer, c_uint)
calibrator_push = declare_failing("qc_calibrator_push", Bool, Pointer, *Tensors, Text)
calibrator_snapshot = declare_failing("qc_calibrator_snapshot", Object, Pointer, Pointer)
quantizer_new = declare("qc_quantizer_new", Object)
quantizer_check = declare_failing("qc_quantizer_check", Bool, Pointer, Pointer)
quantizer_get_needs = declare("qc_quantizer_get_needs", c_int, Pointer)
quantizer_run = declare_failing("qc_quantizer_run", Object, Pointer, Pointer)
check_run = declare_failing("qc_check_run", Object, Pointer, Pointer, c_uint, Pointer)
check_get_n_samples = declare("qc_check_get_n_samples", c_uint, Pointer)
check_get_measure = declare("qc_check_get_measure", Text, Pointer)
check_get_value = declare("qc_check_get_value", c_double, Pointer)
check_get_verdict = declare("qc_check_get_verdict", c_int, Pointer)
check_get_remark = declare("qc_check_get_remark", Text, Pointer)
grade_name = declare("qc_grade_name", Text, c_int)

# Execution
session_new = declare_failing("qc_session_new", Object, Pointer, Text, c_uint)
session_get_device = declare("qc_session_get_device", Text, Pointer)
session_set_batch_size = declare("qc_session_set_batch_size", None, Pointer, c_uint)
batcher_new = declare("qc_batcher_new", Object, Pointer, Bool)
batcher_push = declare("qc_batcher_push", None, Pointer, *Tensors, Pointer, Pointer, computes=True)
batcher_has_result = declare("qc_batcher_has_result", Bool, Pointer, Bool, computes=True)
batcher_pop = declare_failing("qc_batcher_pop", List, Pointer, POINTER(Pointer))

# Evaluation
decoder_new = declare_failing("qc_tensor_decoder_new", Object, Pointer, Text)
decoder_load_labels = declare_failing("qc_tensor_decoder_load_labels", Bool, Pointer, Text)
decoder_set_labels = declare("qc_tensor_decoder_set_labels", Bool, Pointer, Pointer, Pointer)
decoder_get_task = declare("qc_tensor_decoder_get_task", c_int, Pointer)
decoder_get_n_classes = declare("qc_tensor_decoder_get_n_classes", c_uint, Pointer)
decoder_get_first_class = declare("qc_tensor_decoder_get_first_class", c_uint, Pointer)
decoder_get_label = declare("qc_tensor_decoder_get_label", Text, Pointer, c_int)
results_new = declare("qc_results_new", Results, c_int, c_int)
results_add = declare("qc_results_add", Pointer, Pointer, c_int, c_double)
result_set_mask = declare_failing("qc_result_set_mask", Bool, Pointer, Pointer)
evaluator_new = declare_failing("qc_evaluator_new", Object, Pointer, Pointer)
evaluator_add = declare_failing(
    "qc_evaluator_add", Bool, Pointer, *Tensors, *Tensors, Pointer, Pointer
)
evaluator_list_warnings = declare("qc_evaluator_list_warnings", Strings, Pointer)
evaluator_describe = declare("qc_evaluator_describe", Memory, Pointer, computes=True)

# Analysis
analyzer_new = declare_failing("qc_analyzer_new", Object, Pointer, Pointer, Text, c_uint, c_uint)
analyzer_push_named = declare_failing("qc_analyzer_push_named", Bool, Pointer, *Tensors, Text)
analyzer_finish = declare_failing("qc_analyzer_finish", Object, Pointer, Text, Pointer)
report_to_json = declare("qc_report_to_json", Memory, Pointer)
report_to_html = declare("qc_report_to_html", Memory, Pointer)
report_check_path = declare_failing("qc_report_check_path", Bool, Text)
