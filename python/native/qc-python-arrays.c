/* NumPy's arrays as tensors and back, without a copy. A run leaves the caches cold, so the dozen
 * ctypes calls that this replaces cost 5% of MobileNetV2's time.
 *
 * ctypes calls these functions with the interpreter's lock held. They use only Python's stable ABI
 * and NumPy's __array_struct__ protocol, so one file serves every version, and needs no headers. */
#include "model/qc-session.h"

typedef struct PyObject PyObject;

void *PyCapsule_GetPointer(PyObject *capsule, const char *name);
PyObject *PyCapsule_New(void *pointer, const char *name, void (*destroy)(PyObject *));
void PyEval_RestoreThread(void *state);
void *PyEval_SaveThread(void);
PyObject *PyList_GetItem(PyObject *list, gssize index);
PyObject *PyList_New(gssize length);
int PyList_SetItem(PyObject *list, gssize index, PyObject *item);
gssize PyList_Size(PyObject *list);
void Py_DecRef(PyObject *object);

/* `description` is the __array_struct__ of a contiguous array in the machine's byte order. */
QC_API QcTensor *qc_python_tensor_new(PyObject *description, gboolean copy, GError **error);

/* From a list of those to a list for the outputs, which is empty after an error. */
QC_API PyObject *qc_python_session_run(QcSession *session, PyObject *descriptions, GError **error);

/* NumPy's PyArrayInterface. */
typedef struct {
  int two;
  int rank;
  char kind;
  int item_size;
  int flags;
  gint64 *dims, *strides;
  void *data;
  PyObject *fields;
} Description;

enum {
  CONTIGUOUS = 0x1,
  ALIGNED = 0x100,
  NATIVE_ORDER = 0x200,
  WRITABLE = 0x400,
};

typedef struct {
  Description description;
  gint64 dims[QC_MAX_RANK];
} Output;

/* NumPy's letter for a type is the first of its name. */
static char
kind_of(QcDType dtype)
{
  return qc_dtype_name(dtype)[0];
}

static QcDType
find_dtype(const Description *array)
{
  for (QcDType dtype = QC_DTYPE_FLOAT32; dtype <= QC_DTYPE_UINT64; dtype++)
    if (qc_dtype_size(dtype) == (gsize)array->item_size && kind_of(dtype) == array->kind)
      return dtype;
  return QC_DTYPE_UNKNOWN;
}

QcTensor *
qc_python_tensor_new(PyObject *description, gboolean copy, GError **error)
{
  const Description *array = PyCapsule_GetPointer(description, NULL);
  gsize size = array->item_size;

  for (int axis = 0; axis < array->rank; axis++)
    size *= array->dims[axis];
  g_autoptr(GBytes) bytes =
      copy ? g_bytes_new(array->data, size) : g_bytes_new_static(array->data, size);
  return qc_tensor_new(find_dtype(array), array->dims, array->rank, bytes, error);
}

static void
free_output(Output *output)
{
  g_free(output->description.data);
  g_free(output);
}

static void
destroy_capsule(PyObject *capsule)
{
  free_output(PyCapsule_GetPointer(capsule, NULL));
}

/* Takes the tensor. An array can be written to, so bytes that anything else shares are copied. */
static PyObject *
describe_output(QcTensor *tensor)
{
  Output *output = g_new0(Output, 1);
  QcDType dtype = qc_tensor_get_dtype(tensor);
  GBytes *bytes = g_bytes_ref(qc_tensor_get_bytes(tensor));
  gsize rank, size;
  const gint64 *dims = qc_tensor_get_dims(tensor, &rank);

  memcpy(output->dims, dims, rank * sizeof *dims);
  qc_tensor_unref(tensor);
  output->description = (Description){
      .two = 2,
      .rank = (int)rank,
      .kind = kind_of(dtype),
      .item_size = (int)qc_dtype_size(dtype),
      .flags = CONTIGUOUS | ALIGNED | NATIVE_ORDER | WRITABLE,
      .dims = output->dims,
      .data = g_bytes_unref_to_data(bytes, &size),
  };

  PyObject *capsule = PyCapsule_New(output, NULL, destroy_capsule);
  if (!capsule)
    free_output(output);
  return capsule;
}

static PyObject *
describe_outputs(GPtrArray *tensors)
{
  PyObject *list = PyList_New(tensors->len);

  while (list && tensors->len > 0) {
    guint last = tensors->len - 1;
    PyObject *capsule = describe_output(g_ptr_array_steal_index(tensors, last));
    if (capsule)
      PyList_SetItem(list, last, capsule);
    else
      g_clear_pointer(&list, Py_DecRef);
  }
  return list;
}

PyObject *
qc_python_session_run(QcSession *session, PyObject *descriptions, GError **error)
{
  g_autoptr(GPtrArray) inputs = g_ptr_array_new_with_free_func((GDestroyNotify)qc_tensor_unref);

  for (gssize i = 0; i < PyList_Size(descriptions); i++) {
    QcTensor *tensor = qc_python_tensor_new(PyList_GetItem(descriptions, i), FALSE, error);
    if (!tensor)
      return PyList_New(0);
    g_ptr_array_add(inputs, tensor);
  }

  void *state = PyEval_SaveThread();
  g_autoptr(GPtrArray) outputs =
      qc_session_run(session, (QcTensor **)inputs->pdata, inputs->len, error);
  PyEval_RestoreThread(state);
  return outputs ? describe_outputs(outputs) : PyList_New(0);
}
